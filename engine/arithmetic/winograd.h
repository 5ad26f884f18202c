#pragma once

#include <span>

#include "engine/arithmetic/formulas.h"
#include "engine/ir/ops/linear.h"

// A convolution that transforms its input mixes the roundings of a whole tile, or of the whole image. So an element
// errs by the size of the terms around it, and not by that of its own.

namespace nodediff {

/// For strides of 1. `points` are Winograd's, besides infinity; without any, the transform is unknown. `unit` is the
/// relative error of the transformed values.
Reach transformed_convolution(const op::Conv& conv, const Evaluation& evaluation, std::span<const double> points,
                              double unit);

}  // namespace nodediff
