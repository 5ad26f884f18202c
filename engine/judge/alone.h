#pragma once

#include "engine/arithmetic/formulas.h"
#include "engine/judge/judgement.h"

namespace nodediff {

/// Holds a node that was given the reference's inputs to what its arithmetic gives, within its budgets and the reach of
/// its formulas. Takes one value per output, of which an absent one is not judged, and leaves only those that fail.
/// They may have been `printed`. The formulas' noise counts as `tolerance` times what the candidate shows of
/// it, at most.
Judgement judge_alone(const Site& site, const Expected& expected, Values& actual, bool printed, double tolerance);

/// What a node's test would have shown of a gain.
struct Resolution {
  std::optional<double> resolution;
  /// Enough elements differ for the test of the slope, which no noise can blind.
  bool by_slope = false;
};

/// For results that pass, and have a budget of their own.
Resolution resolution_of(const Site& site, const Expected& expected, const Values& actual);

}  // namespace nodediff
