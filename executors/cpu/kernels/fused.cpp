#include "engine/ir/ops/fused.h"

#include <algorithm>
#include <numeric>

#include "engine/ir/ops/indexing.h"
#include "engine/ir/ops/normalization.h"
#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cpu/kernels/parts.h"

namespace nodediff::cpu {
namespace {

void activated(const op::Activated& op, Call& call) {
  const Parts parts(call);
  const auto own = call.values().first(std::min<std::size_t>(call.size(), 3));
  Values inputs{parts.add(call.apply(op.inner, {own.begin(), own.end()}), parts.input(3))};
  for (std::size_t i = 4; i < call.size(); ++i) inputs.push_back(call.value(i));
  call.set(0, call.apply(op.activation, inputs));
}

Tensor laid_out(const Tensor& operand, op::TransposedMatMul::Layout layout) {
  if (operand.rank() < 2) return operand;
  std::vector<std::int64_t> axes(operand.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (layout.rotated) std::rotate(axes.begin(), axes.begin() + 1, axes.end() - 1);
  if (layout.transposed) std::swap(axes[axes.size() - 2], axes.back());
  return transposed(operand, axes);
}

void transposed_matmul(const op::TransposedMatMul& op, Call& call) {
  const Parts parts(call);
  call.set(0, parts.scale(parts.matmul(laid_out(call.tensor(0), op.a), laid_out(call.tensor(1), op.b)), op.alpha));
}

void skip_normalization(const op::SkipNormalization& op, Call& call) {
  require_rank(call, 0, 2, 3);
  require_rank(call, 1, 2, call.rank(0));
  const Shape& shape = call.shape(0);
  Shape skip(shape.end() - call.rank(1), shape.end());
  if (skip.size() == 3 && call.shape(1)[0] == 1) skip[0] = 1;
  op::require_shape(call, 1, skip);
  for (std::size_t vector = 2; vector < call.size(); ++vector) {
    if (call.has(vector)) op::require_shape(call, vector, {shape.back()});
  }
  const Parts parts(call);
  const Tensor sum = parts.add(parts.add(call.tensor(0), call.tensor(1)), parts.input(op.rms ? 3 : 4));
  call.set(3, sum);
  if (op.rms) {
    const Values outputs = call.apply(op::RmsNormalization{.epsilon = op.epsilon}, {sum, call.value(2)}, 2);
    call.set(0, outputs[0]);
    call.set(1, zeros_like(outputs[1].tensor(), outputs[1].tensor().shape()));
    call.set(2, outputs[1]);
    return;
  }
  const Values outputs = call.apply(op::LayerNormalization{.epsilon = op.epsilon},
                                    {sum, call.value(2), call.has(3) ? call.value(3) : Value()}, 3);
  for (std::size_t i = 0; i < outputs.size(); ++i) call.set(i, outputs[i]);
}

void embed_normalization(const op::EmbedNormalization& op, Call& call) {
  require_rank(call, 0, 2, 2);
  const Parts parts(call);
  const auto look_up = [&](std::size_t table, std::size_t indices) {
    for (const std::int64_t id : call.integers(indices)) require(id >= 0, "the id {} is negative", id);
    return call.apply(op::Gather{}, {call.value(table), call.value(indices)});
  };
  Tensor sum = parts.add(look_up(2, 0), call.has(8) ? look_up(3, 8) : sliced(call.tensor(3), 0, 0, call.shape(0)[1]));
  if (call.has(1)) sum = parts.add(sum, look_up(4, 1));
  call.set(0, call.apply(op::LayerNormalization{.epsilon = op.epsilon}, {sum, call.value(5), call.value(6)}));
  call.set(2, sum);
  std::vector<std::int64_t> lengths(call.shape(0)[0]);
  if (call.has(7)) op::require_shape(call, 7, call.shape(0));
  for (std::int64_t item = 0; call.has(7) && item < std::ssize(lengths); ++item) {
    const std::vector<std::int64_t> flags = picked(call.tensor(7), 0, item).to_integers();
    lengths[item] = std::ranges::find(flags, 0) - flags.begin();
  }
  call.set(1, Tensor::of_integers(DType::Int32, {std::ssize(lengths)}, lengths));
}

const Kernels kKernels{kernel(activated, true), kernel(transposed_matmul, true), kernel(skip_normalization),
                       kernel(embed_normalization, true)};

}  // namespace
}  // namespace nodediff::cpu
