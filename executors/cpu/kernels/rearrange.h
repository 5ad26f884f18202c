#pragma once

#include <cstdint>
#include <vector>

#include "nodediff/tensor.h"

// Exact rearrangements for kernels that work on whole tensors. Each gives a dense tensor of the same declared type,
// and throws Error for operands that do not fit.

namespace nodediff::cpu {

Tensor sliced(const Tensor& tensor, std::int64_t axis, std::int64_t begin, std::int64_t count);
/// The slice at one position, without that axis.
Tensor picked(const Tensor& tensor, std::int64_t axis, std::int64_t position);
Tensor transposed(const Tensor& tensor, const std::vector<std::int64_t>& permutation);
Tensor expanded(const Tensor& tensor, const Shape& shape);
Tensor concatenated(const std::vector<Tensor>& tensors, std::int64_t axis);
/// Along a new axis.
Tensor stacked(std::vector<Tensor> tensors, std::int64_t axis);
/// Zeros, stored and declared as `like` is.
Tensor zeros_like(const Tensor& like, Shape shape);

}  // namespace nodediff::cpu
