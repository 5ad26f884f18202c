#pragma once

#include <string>
#include <vector>

#include "driver/options/request.h"

namespace nodediff {

/// Everything that `nodediff run` can be told.
struct RunRequest {
  std::string model;
  std::string executor = "cpu";
  InputRequest inputs;
  std::vector<std::string> inject;
  /// Folders, for the inputs and outputs and for every tensor.
  std::string save;
  std::string dump;
  int threads = 0;
  std::size_t memory = 0;
  double timeout = 0;
};

/// Runs the whole model once, and gives a table of its inputs and outputs. Throws Error for bad usage or input, and
/// Unsupported where the executor is missing or fails.
std::string run_model(const RunRequest& request);

}  // namespace nodediff
