#pragma once

#include <cstddef>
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
};

/// Everything that `nodediff check` can be told, but for where its reports go.
struct CheckRequest {
  /// A .onnx file or a test-data folder.
  std::string model;
  /// Specs. None means `ort`.
  std::vector<std::string> candidates;
  std::string reference = "cpu";
  std::string candidate_model;
  InputRequest inputs;

  std::optional<double> atol;
  std::optional<double> rtol;
  std::string config;
  std::vector<std::string> allow;
  bool quick = false;
  bool allow_unchecked = false;
  /// NODE:KIND[=ARG]
  std::vector<std::string> inject;

  /// The folder for reproducers.
  std::string repro;
  bool measure_drift = false;

  /// 0 means no limit but the machine's.
  int threads = 0;
  std::size_t memory = 0;
  /// Seconds that one run of a candidate may take; 0 means the default.
  double timeout = 0;
};

}  // namespace nodediff
