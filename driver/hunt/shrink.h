#pragma once

#include "driver/hunt/examiner.h"

namespace nodediff::hunt {

/// A finding, with the sketch that shows it.
struct Case {
  Sketch sketch;
  /// Of that sketch, or of one that it was cut from. The finding's evidence points into it.
  std::shared_ptr<const Graph> graph;
  Finding finding;
  /// What the fault goes away without.
  std::vector<std::string> needs;
  /// False for a hang, and for what does not show on each run.
  bool can_shrink = false;
  /// At fault, where the executor names them and the finding's nodes show it alone.
  std::vector<std::string> kernels;
};

/// The finding's nodes alone, without all that the fault does not need. If they do not show it alone, the whole
/// sketch is kept. `seen` is the probe that led to it.
Case isolated(const Examiner& examiner, Case found, const Probe& seen);

/// The same case with small tensors and round values, in which this kernel, if any, is still at fault.
Case shrunk(const Examiner& examiner, Case found, const std::string& kernel);

}  // namespace nodediff::hunt
