#pragma once

#include <memory>
#include <optional>

#include "engine/arithmetic/reach.h"
#include "engine/evaluate/budget.h"
#include "engine/evaluate/format.h"
#include "engine/evaluate/settings.h"

namespace nodediff {

class Ensemble;

/// How far a tensor's errors, taken together, are from those of its arithmetic.
struct Departure {
  enum class Kind { Noisy, Inward, Outward, Downward, Upward };
  Kind kind = Kind::Noisy;
  /// Above 1 fails.
  double score = 0;
  /// It shows in one row or channel, and not in the whole tensor.
  bool in_line = false;
};

/// All that decides how far one tensor may be off.
struct Criterion {
  Budget budget;
  /// Replaces everything else, for real elements.
  std::optional<Tolerance> fixed;
  /// The format of the results, if it is narrower than their type.
  Format format = Format::None;
  /// What the arithmetic's formulas add to the budget.
  Reach reach;

  /// What shadows add to it: 8 times the larger of the element's deviation and the typical one.
  Tensor deviations;
  double typical_deviation = 0;
  std::shared_ptr<const Ensemble> ensemble;
  /// An element that deviated at all may be anything.
  bool discrete = false;

  /// The share of that noise, the formulas' and the shadows', that the candidate has been seen to make.
  double level = 1;
  /// Accepted whatever the rest says, for real elements.
  Tolerance least;
};

/// One unit in the last place, plus the smallest normal float32, since hardware may flush what lies below it.
double ulp_of(DType dtype, double value, Format format = Format::None);

}  // namespace nodediff
