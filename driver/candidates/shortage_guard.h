#pragma once

#include <memory>

#include "nodediff/executor.h"

namespace nodediff {

/// A runtime reports a failed allocation as it does any error. This one throws OutOfMemory for it instead.
std::unique_ptr<Executor> guard_against_shortage(std::unique_ptr<Executor> executor);

}  // namespace nodediff
