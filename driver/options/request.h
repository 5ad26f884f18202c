#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/generate/request.h"

namespace nodediff {

/// Everything that `nodediff check` can be told, but for where its reports go. A member reaches a zoo's workers by its
/// row in driver/options/table.cpp.
struct CheckRequest {
  /// A .onnx file or a test-data folder.
  std::string model;
  /// Specs. None means `ort`.
  std::vector<std::string> candidates;
  std::string reference = "cpu";
  std::string reference_device = "auto";
  std::string candidate_model;
  InputRequest inputs;

  std::optional<double> atol;
  std::optional<double> rtol;
  std::string config;
  std::vector<std::string> allow;
  /// Decibels that every output must reach.
  std::optional<double> min_sqnr;
  /// Decoding steps after the prompt.
  int steps = 0;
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
  /// Seconds after which the check stops and reports what it has judged; 0 means never.
  double time = 0;
};

}  // namespace nodediff
