#pragma once

#include <memory>

#include "executors/spec.h"
#include "nodediff/executor.h"

namespace nodediff {

/// What the registry makes of `process:cmd=...`, with another timeout than the default.
std::unique_ptr<Executor> make_process(const Spec& spec, double timeout);

}  // namespace nodediff
