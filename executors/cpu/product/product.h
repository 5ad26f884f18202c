#pragma once

#include <cstdint>
#include <vector>

#include "executors/cpu/call.h"

namespace nodediff::cpu {

using Offsets = std::vector<std::int64_t>;

/// Matrices that lie anywhere in a tensor: element (line, k) of matrix b is at batch[b] + lines[line] + depth[k].
/// Any transposition, broadcast or convolution window is such a sum of offsets.
struct Factor {
  /// Dense Float32 or Float64.
  Tensor data;
  Offsets batch;
  Offsets lines;
  Offsets depth;
};

/// result(b, i, j) = alpha * sum over k of left(b, i, k) right(b, j, k) + bias(b, i, j).
struct Product {
  Factor left;
  Factor right;
  /// The result is laid out as [j / run, b, i, j % run], so that a convolution's images can share one product.
  std::int64_t run = 1;
  double alpha = 1;
  /// Empty, or indexed by b, i and j times these strides.
  std::vector<double> bias;
  std::int64_t bias_batch = 0;
  std::int64_t bias_row = 0;
  std::int64_t bias_column = 0;
  /// As in Sum.
  std::int64_t taps = 1;
};

/// 0, stride, 2 stride, ... for `count` entries.
Offsets steps(std::int64_t count, std::int64_t stride);
/// Every sum of one of `outer` and one of `inner`, the latter varying fastest.
Offsets nest(const Offsets& outer, const Offsets& inner);
/// A real tensor in a type that a Factor can hold.
Tensor factor_data(const Tensor& tensor);

/// Fills the call's output and its budget.
void multiply(Product product, Call& call);

/// Fills a dense real tensor, computing in float64 unless `single` allows float32.
void multiply_values(const Product& product, const Tensor& result, bool single);
/// Fills a Float32 tensor with the sums of the squares of some of the terms. Gives the inverse of their share.
double multiply_squares(const Product& product, const Tensor& result);

}  // namespace nodediff::cpu
