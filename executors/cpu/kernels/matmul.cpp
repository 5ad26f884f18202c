#include <algorithm>
#include <cmath>

#include "engine/ir/ops/linear.h"
#include "engine/ir/shapes.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "executors/cpu/kernels/rearrange.h"
#include "executors/cpu/product/product.h"

namespace nodediff::cpu {
namespace {

/// Where each matrix of the broadcast batch lies in an operand.
Offsets batch_offsets(const Tensor& operand, const Shape& batch) {
  Offsets offsets{0};
  for (std::int64_t axis = 0; axis < std::ssize(batch); ++axis) {
    const std::int64_t own = axis - std::ssize(batch) + operand.rank() - 2;
    const bool repeats = own < 0 || operand.shape()[own] == 1;
    offsets = nest(offsets, steps(batch[axis], repeats ? 0 : operand.strides()[own]));
  }
  return offsets;
}

/// Exact, wrapping as the output type does.
void multiply_integers(const Product& product, Call& call) {
  const auto left = call.integers(0);
  const auto right = call.integers(1);
  const auto result = call.integer_output();
  const Factor& a = product.left;
  const Factor& b = product.right;
  parallel_for(std::ssize(result), 4096, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t batch = i / product.run / std::ssize(a.lines);
      const std::int64_t row = a.batch[batch] + a.lines[i / product.run % std::ssize(a.lines)];
      const std::int64_t column = b.batch[batch] + b.lines[i % product.run];
      std::uint64_t total = 0;
      for (std::size_t k = 0; k < a.depth.size(); ++k)
        total += static_cast<std::uint64_t>(left[row + a.depth[k]]) * right[column + b.depth[k]];
      result[i] = static_cast<std::int64_t>(total);
    }
  });
}

void multiply_operands(Product product, Call& call) {
  product.run = std::max<std::int64_t>(std::ssize(product.right.lines), 1);
  if (is_integer(call.dtype(0))) return multiply_integers(product, call);
  product.left.data = factor_data(call.tensor(0));
  product.right.data = factor_data(call.tensor(1));
  multiply(std::move(product), call);
}

void matmul(const op::MatMul& /*op*/, Call& call) {
  const Tensor& a = call.tensor(0);
  const Tensor& b = call.tensor(1);
  const Shape& shape = call.output_shape();
  const Shape batch(shape.begin(), shape.end() - (a.rank() > 1 ? 1 : 0) - (b.rank() > 1 ? 1 : 0));
  const std::int64_t depth = a.shape().back();
  const std::int64_t columns = b.rank() > 1 ? b.shape().back() : 1;
  Product product{
      .left = {{}, batch_offsets(a, batch), steps(a.rank() > 1 ? a.shape()[a.rank() - 2] : 1, depth), steps(depth, 1)},
      .right = {{}, batch_offsets(b, batch), steps(columns, 1), steps(depth, columns)}};
  if (b.rank() <= 2) {
    product.left.lines = nest(product.left.batch, product.left.lines);
    product.left.batch = product.right.batch = {0};
  }
  multiply_operands(std::move(product), call);
}

void gemm(const op::Gemm& op, Call& call) {
  const Shape& shape = call.output_shape();
  const std::int64_t rows = shape.size() > 1 ? shape[shape.size() - 2] : 1;
  const std::int64_t columns = shape.back();
  const std::int64_t depth = call.shape(1)[op.transpose_b ? 1 : 0];
  const Offsets matrices = steps(shape.size() > 2 ? extent_of(shape, 0, std::ssize(shape) - 2) : 1, rows * depth);
  Product product{
      .left = {{},
               {0},
               nest(matrices, steps(rows, op.transpose_a ? 1 : depth)),
               steps(depth, op.transpose_a ? rows : 1)},
      .right = {{}, {0}, steps(columns, op.transpose_b ? depth : 1), steps(depth, op.transpose_b ? 1 : columns)},
      .alpha = op.alpha};
  const bool biased = call.has(2) && op.beta != 0;
  Tensor addend = biased ? call.tensor(2) : Tensor();
  if (biased && addend.rank() > 0) {
    // A C that varies by row is written out in full, so that its rows are those of the product.
    const bool by_row = addend.size() != addend.shape().back();
    if (by_row) addend = expanded(addend, shape);
    product.bias_column = addend.shape().back() != 1 ? 1 : 0;
    product.bias_row = by_row ? columns : 0;
  }
  if (!is_integer(call.dtype(0))) {
    if (biased) product.bias = addend.to_reals();
    for (double& bias : product.bias) bias *= op.beta;
    return multiply_operands(std::move(product), call);
  }
  const auto whole = [](double factor) { return factor == std::trunc(factor) && std::fabs(factor) < 0x1p63; };
  if (!whole(op.alpha) || !whole(op.beta))
    unsupported("the specification does not say how an integer Gemm rounds alpha and beta");
  const std::int64_t bias_row = product.bias_row;
  const std::int64_t bias_column = product.bias_column;
  multiply_operands(std::move(product), call);
  const auto result = call.integer_output();
  const std::vector<std::int64_t> biases = biased ? addend.to_integers() : std::vector<std::int64_t>();
  const auto times = [](double factor, std::int64_t value) {
    return static_cast<std::uint64_t>(static_cast<std::int64_t>(factor)) * value;
  };
  for (std::int64_t i = 0; i < std::ssize(result); ++i) {
    const std::int64_t bias = biased ? biases[i / columns * bias_row + i % columns * bias_column] : 0;
    result[i] = static_cast<std::int64_t>(times(op.alpha, result[i]) + times(op.beta, bias));
  }
}

const Kernels kKernels{kernel(matmul, true), kernel(gemm, true)};

}  // namespace
}  // namespace nodediff::cpu
