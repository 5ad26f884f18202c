#pragma once

#include <map>
#include <memory>
#include <string>

#include "executors/spec.h"
#include "nodediff/executor.h"

// Runtimes that are Python packages. Their adapters, python/nodediff/runtimes, are compiled into the library, so an
// interpreter needs only the runtime and numpy.

namespace nodediff::python {

/// The spec's `python`, else the interpreter that started nodediff, else `python3`.
std::string interpreter_of(const Spec& spec);

/// Throws Unsupported, saying what to install, if it does not start.
std::unique_ptr<Executor> start_adapter(const std::string& interpreter, const std::string& runtime,
                                        const std::map<std::string, std::string>& options, double timeout);

/// Where the interpreter has this package, which is not imported; empty if it has none.
std::string package_folder(const std::string& interpreter, const std::string& package);

}  // namespace nodediff::python
