#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace nodediff {

/// Where a model's inputs come from. The lists hold the options as the user typed them.
struct InputRequest {
  /// --inputs
  std::string path;
  /// NAME=N
  std::vector<std::string> dims;
  /// INPUT=1x3x224x224
  std::vector<std::string> shapes;
  /// INPUT=LO:HI
  std::vector<std::string> ranges;
  std::uint64_t seed = 0;
  /// Unset: one generated set, or every set that the files hold.
  std::optional<int> samples;
  /// The same request serves many models, so a name that this model lacks (here, in a config or in a fault) is no
  /// error.
  bool many_models = false;
  /// More shapes, and extreme values.
  bool thorough = false;
};

}  // namespace nodediff
