#pragma once

#include <string>

#include "driver/zoo/zoo.h"

namespace nodediff::zoo {

struct GateRequest {
  ZooRequest zoo;
  std::string baseline;
  /// Record this run in the baseline, and fail only on what could not be recorded.
  bool update = false;
  /// With `update`: also drop what this run did not find or could not check.
  bool prune = false;
};

/// Runs the zoo and compares it with the baseline.
ZooResult run_gate(const GateRequest& request, const ZooProgress& progress = {});

}  // namespace nodediff::zoo
