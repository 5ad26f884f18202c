#pragma once

#include <map>
#include <memory>
#include <string>

#include "executors/process/process.h"
#include "executors/spec.h"
#include "nodediff/executor.h"

// Runtimes that are Python packages. Their adapters, python/nodediff/runtimes, are compiled into the library, so an
// interpreter needs only the runtime and numpy.

namespace nodediff::python {

/// Starts the adapter of the spec's runtime in its `python`, else in the interpreter that started nodediff, else in
/// `python3`; with `via`, on the far side. Throws Unsupported, saying what to install, if it does not start.
std::unique_ptr<Executor> start_adapter(const Spec& spec, const std::map<std::string, std::string>& options,
                                        double timeout);

/// The same command on the far side of the spec's `via`, where the adapters can be imported.
process::Launch relayed(process::Launch launch, const Spec& spec);

process::Builds builds_of(const Spec& spec);

/// Where the interpreter has this package, which is not imported; empty if it has none.
std::string package_folder(const std::string& interpreter, const std::string& package);

}  // namespace nodediff::python
