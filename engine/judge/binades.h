#pragma once

#include "nodediff/tensor.h"

namespace nodediff {

/// Raises each deviation to the geometric mean of those whose right values lie in the same binade. Where a shadow has
/// few sources of noise, they cancel in half of the elements, and among millions a few are spared by every shadow. Both
/// tensors are dense.
void raise_to_like_values(const Tensor& deviations, const Tensor& right);

}  // namespace nodediff
