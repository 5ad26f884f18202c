#pragma once

#include <functional>
#include <memory>
#include <string>

#include "executors/spec.h"
#include "nodediff/executor.h"

namespace nodediff::ort {

/// Is told of a fault after which this process cannot use its GPU again.
using OnFault = std::function<void(const std::string&)>;

/// Throws Error for a bad spec, and Unsupported where the library or provider is not to be had.
std::unique_ptr<Executor> make_executor(const Spec& spec, const OnFault& on_fault);
/// For a spec with `via`.
std::unique_ptr<Executor> start_elsewhere(const Spec& spec, double timeout);

}  // namespace nodediff::ort
