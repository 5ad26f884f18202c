#pragma once

#include "engine/analysis/windows.h"
#include "engine/trial/trial.h"

namespace nodediff {

struct Bisection {
  /// The smallest window that fails as the first did. It is the first itself if no part of it does, and has passed if
  /// all shadows together acquit it.
  Trial trial;
  /// Identical runs gave different answers.
  bool flaky = false;
  int runs = 0;
};

/// Narrows a trial that did not pass to nodes of which none can be left out.
Bisection bisect(const Scene& scene, Candidate& candidate, Trial failed);

}  // namespace nodediff
