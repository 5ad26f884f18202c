#pragma once

#include <string>

#include "driver/options/request.h"

namespace nodediff {

/// Everything that `nodediff run` can be told.
struct RunRequest {
  /// Of these, it takes the model, the inputs, the faults to plant and the limits.
  CheckRequest check;
  std::string executor = "cpu";
  /// Folders, for the inputs and outputs and for every tensor.
  std::string save;
  std::string dump;
};

/// Runs the whole model once, and gives a table of its inputs and outputs. Throws Error for bad usage or input, and
/// Unsupported where the executor is missing or fails.
std::string run_model(const RunRequest& request);

}  // namespace nodediff
