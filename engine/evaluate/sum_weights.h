#pragma once

#include "engine/evaluate/budget.h"

namespace nodediff {

/// The scale of a sum y without its terms, where s is its entry in `Budget::squares`:
/// sqrt(on_value y^2 + on_squares s) + cut_value |y| + cut_squares sqrt(s).
struct SumWeights {
  double on_value;
  double on_squares;
  double cut_value;
  double cut_squares;
};

SumWeights sum_weights(const Budget& budget);

}  // namespace nodediff
