#pragma once

#include <memory>

#include "executors/spec.h"
#include "nodediff/executor.h"

namespace nodediff::ort {

/// Throws Error for a bad spec, and Unsupported where the library or provider is not to be had.
std::unique_ptr<Executor> make_executor(const Spec& spec);

}  // namespace nodediff::ort
