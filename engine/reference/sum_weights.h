#pragma once

#include "engine/reference/budget.h"

namespace nodediff {

/// The scale of a sum y, without its terms: sqrt(on_value y^2 + on_squares squares), and at least `least` |y|.
struct SumWeights {
  double on_value;
  double on_squares;
  double least;
};

/// For a lower bound, or for an estimate.
SumWeights sum_weights(const Budget& budget, const Arithmetic& arithmetic, bool estimate);

}  // namespace nodediff
