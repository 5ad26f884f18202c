#pragma once

#include <functional>
#include <limits>
#include <optional>

#include "engine/reference/budget.h"
#include "engine/reference/settings.h"

namespace nodediff {

class Judge;

/// How far a tensor's errors, taken together, are from those of rounding.
struct Departure {
  enum class Kind { Noisy, Inward, Outward, Downward, Upward };
  Kind kind = Kind::Noisy;
  /// Above 1 fails.
  double score = 0;
};

/// A test of a dense tensor whose elements have each passed.
struct Overall {
  std::function<Departure(const Judge& judge, const Tensor& actual)> test;
  /// Errors of this RMS would fail it.
  double largest_rms = std::numeric_limits<double>::infinity();
};

/// All that decides how far one tensor's elements may be off.
struct Criterion {
  Budget budget;
  Arithmetic arithmetic;
  /// Replaces everything else, for real elements.
  std::optional<Tolerance> fixed;

  /// What shadows allow on top of the budget: 8 times the larger of the element's deviation and the typical one.
  Tensor deviations;
  double typical_deviation = 0;
  /// An element that deviated at all may be anything.
  bool discrete = false;
  /// Accepted whatever the rest says, for real elements.
  Tolerance least;
  Overall overall;
};

/// One unit in the last place, plus the smallest normal float32, since hardware may flush what lies below it.
double ulp_of(DType dtype, double value);

}  // namespace nodediff
