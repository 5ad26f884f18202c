#pragma once

#include <string_view>

#include "engine/support/errors.h"

namespace nodediff {

/// An executor's machine lacks memory, time, a library or its link. The check ends there, and is inconclusive.
class ExecutorTrouble : public MachineTrouble {
 public:
  using MachineTrouble::MachineTrouble;
};

enum class FailureCause {
  /// Nothing speaks for another cause than the model.
  Model,
  Machine,
  /// After it, every call to CUDA fails until the process ends.
  DeviceFault,
  /// A kernel found out only as it ran that it lacks a type or a case.
  NoKernel,
};

/// Runtimes give one error code for all of these, and pass on what CUDA and its libraries said only as text.
FailureCause cause_of_failure(std::string_view message);

}  // namespace nodediff
