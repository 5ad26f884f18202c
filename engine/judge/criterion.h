#pragma once

#include <optional>

#include "engine/reference/budget.h"
#include "engine/reference/settings.h"

namespace nodediff {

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
};

/// One unit in the last place, plus the smallest normal float32, since hardware may flush what lies below it.
double ulp_of(DType dtype, double value);

}  // namespace nodediff
