#include "engine/ir/ops/fused.h"

#include <algorithm>
#include <numeric>

#include "engine/ir/ops/linear.h"
#include "engine/ir/ops/normalization.h"
#include "engine/ir/ops/quantize.h"
#include "engine/ir/ops/quantized.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cuda/ops/steps.h"

// What optimisers and quantisers make of several operators.

namespace nodediff::cuda {
namespace {

using Kind = Steps::Kind;

void activated(const op::Activated& op, Call& call) {
  const Steps steps(call);
  Values operands;
  Values bounds;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (i != 3) (i < 3 ? operands : bounds).emplace_back(call.on_device(i));
  }
  bounds.insert(bounds.begin(), steps.add(steps.apply(op.inner, operands), call.on_device(3)));
  call.give(0, steps.apply(op.activation, bounds));
}

void transposed_matmul(const op::TransposedMatMul& op, Call& call) {
  const Steps steps(call);
  const auto operand = [&](std::size_t input, op::TransposedMatMul::Layout layout) {
    Shape order(call.rank(input));
    std::iota(order.begin(), order.end(), 0);
    if (order.size() < 2 || (!layout.rotated && !layout.transposed)) return steps.floats(input);
    if (layout.rotated) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (layout.transposed) std::iter_swap(order.end() - 2, order.end() - 1);
    return steps.permute(steps.floats(input), order);
  };
  const Tensor product = steps.apply(op::MatMul{}, {operand(0, op.a), operand(1, op.b)});
  steps.give(0, op.alpha == 1 ? product : steps.binary(Kind::Mul, steps.cast(product, kWide), scalar(kWide, op.alpha)),
             call.dtype(0));
}

void skip_normalization(const op::SkipNormalization& op, Call& call) {
  const Steps steps(call);
  const Tensor sum = steps.add(steps.add(steps.wide(0), steps.wide(1)), steps.wide(op.rms ? 3 : 4));
  const std::vector<Tensor> results =
      op.rms ? call.apply(op::RmsNormalization{.epsilon = op.epsilon}, {sum, steps.wide(2)}, 2)
             : call.apply(op::LayerNormalization{.epsilon = op.epsilon}, {sum, steps.wide(2), steps.wide(3)}, 3);
  steps.give(0, results[0], call.dtype(0));
  if (call.wants(1)) call.give(1, op.rms ? steps.filled(kWide, results[1].shape(), 0) : results[1]);
  call.give(2, results.back());
  steps.give(3, sum, call.dtype(0));
}

void embed_normalization(const op::EmbedNormalization& op, Call& call) {
  const Steps steps(call);
  require_rank(call, 0, 2, 2);
  const auto rows = [&](std::size_t table, const Tensor& indices) {
    return indices ? steps.cast(steps.apply(op::Gather{}, {steps.floats(table), indices}), kWide) : Tensor();
  };
  const Tensor places =
      call.has(8) ? rows(3, call.tensor(8)) : steps.cast(steps.slice(steps.floats(3), 0, 0, call.shape(0)[1]), kWide);
  const Tensor sum = steps.add(steps.add(rows(2, call.tensor(0)), places), rows(4, call.on_device(1)));
  steps.give(0, steps.apply(op::LayerNormalization{.epsilon = op.epsilon}, {sum, steps.wide(5), steps.wide(6)}),
             call.dtype(2));
  steps.give(2, sum, call.dtype(2));
  if (!call.has(7)) return call.give(1, steps.filled(DType::Int32, {call.shape(0)[0]}, 0));
  const Index length = call.shape(0)[1];
  std::vector<Index> counted(length);
  std::iota(counted.begin(), counted.end(), 0);
  const Tensor ends = steps.choose(steps.binary(Kind::Equal, call.tensor(7), scalar(call.dtype(7), 0)),
                                   integers(counted), scalar(DType::Int64, static_cast<double>(length)));
  steps.give(1, steps.reduce(op::Reduce::Kind::Min, ends, 1).reshaped({call.shape(0)[0]}), DType::Int32);
}

/// A scale, zero point or bias in this type. A vector lies along the axis that has `inner` axes after it.
Tensor parameter(Call& call, std::size_t input, DType dtype, Index inner) {
  if (!call.has(input)) return {};
  Tensor x = Steps(call).cast(call.on_device(input), dtype);
  if (x.size() == 1) return x.reshaped({});
  if (x.rank() != 1) return x;
  Shape shape(inner + 1, 1);
  shape[0] = x.size();
  return x.reshaped(shape);
}

Tensor centred(Call& call, const Tensor& codes, std::size_t zero, DType dtype, Index inner) {
  if (!is_whole(codes.dtype())) unsupported("there is no device kernel for products of {}", name_of(codes.dtype()));
  const Steps steps(call);
  const Tensor wide = steps.cast(codes, dtype);
  return call.has(zero) ? steps.binary(Kind::Sub, wide, parameter(call, zero, dtype, inner)) : wide;
}

/// Without a zero point, the result has the type of the operands.
void give_quantized(Call& call, const Tensor& values, const op::QuantizedInputs& grid, DType operands) {
  const Steps steps(call);
  const op::Quantize quantize{.granularity = {.axis = -2}, .output = call.has(grid.zero) ? DType::Undefined : operands};
  call.give(0, steps.apply(quantize, {values, steps.wide(grid.scale), call.on_device(grid.zero)}));
}

void integer_product(const op::IntegerProduct& op, Call& call) {
  const Steps steps(call);
  Tensor a = call.on_device(op.a.data);
  Tensor b = call.on_device(op.b.data);
  require(a && b, "an operand is missing");
  if (op.channels_last) a = steps.channels_first(a);
  if (op.transpose_a) a = steps.permute(a, {1, 0});
  if (op.transpose_b) b = steps.permute(b, {1, 0});
  // A result without scales wraps at 32 bits; any other is summed exactly.
  const DType whole = call.has(op.a.scale) ? DType::Int64 : DType::Int32;
  const Index spatial = op.conv ? std::max<Index>(b.rank() - 2, 0) : 0;
  const Index after_rows = op.conv ? spatial : 1;
  Tensor sums = steps.apply(
      op.conv ? Op(*op.conv) : Op(op::MatMul{}),
      {centred(call, a, op.a.zero, whole, after_rows), centred(call, b, op.b.zero, whole, op.conv ? spatial + 1 : 0)});
  const bool real_bias = call.has(op.bias) && is_real(call.dtype(op.bias));
  if (!real_bias) sums = steps.add(sums, parameter(call, op.bias, whole, spatial));
  if (!call.has(op.a.scale)) return call.give(0, sums);

  Tensor scale = steps.binary(Kind::Mul, parameter(call, op.a.scale, kWide, after_rows),
                              parameter(call, op.b.scale, kWide, spatial));
  if (op.alpha != 1) scale = steps.binary(Kind::Mul, scale, scalar(kWide, op.alpha));
  Tensor values = steps.binary(Kind::Mul, steps.cast(sums, kWide), scale);
  if (op.channels_last) values = steps.channels_last(values);
  if (call.has(op.output.scale)) return give_quantized(call, values, op.output, a.dtype());
  steps.give(0, real_bias ? steps.add(values, parameter(call, op.bias, kWide, 0)) : values, call.dtype(op.a.scale));
}

void dynamic_quantize(const op::DynamicQuantize& /*op*/, Call& call) {
  using enum op::Reduce::Kind;
  const Steps steps(call);
  const Tensor x = steps.wide(0);
  const Tensor zero = scalar(kWide, 0);
  const Tensor low = steps.apply(op::Variadic{op::Variadic::Kind::Min}, {steps.reduce(Min, x), zero});
  const Tensor high = steps.apply(op::Variadic{op::Variadic::Kind::Max}, {steps.reduce(Max, x), zero});
  const Tensor width = steps.binary(Kind::Sub, high, low);
  const Tensor scale = steps.choose(steps.binary(Kind::Greater, width, zero),
                                    steps.binary(Kind::Div, width, scalar(kWide, 255)), scalar(kWide, 1));
  const Tensor point = steps.apply(op::Quantize{}, {steps.binary(Kind::Sub, zero, low), scale});
  call.give(0, steps.apply(op::Quantize{}, {x, scale, point}));
  call.give(1, scale);
  call.give(2, point);
}

void dynamic_matmul(const op::DynamicMatMul& /*op*/, Call& call) {
  const Steps steps(call);
  const std::vector<Tensor> a = call.apply(op::DynamicQuantize{}, {call.on_device(0)}, 3);
  Values inputs(a.begin(), a.end());
  for (std::size_t i = 1; i < call.size(); ++i) inputs.emplace_back(call.on_device(i));
  call.give(0, steps.apply(op::IntegerProduct{.a = {0, 1, 2}, .b = {3, 4, 5}, .bias = 6}, inputs));
}

void requantized(const op::Requantized& op, Call& call) {
  const Steps steps(call);
  Values operands;
  DType codes = DType::UInt8;
  for (const op::QuantizedInputs& input : op.operands) {
    Tensor x = call.on_device(input.data);
    if (call.has(input.scale)) {
      codes = x.dtype();
      x = steps.apply(op::Dequantize{{.axis = -1}}, {x, steps.wide(input.scale), call.on_device(input.zero)});
    }
    operands.emplace_back(op.channels_last ? steps.channels_first(x) : x);
  }
  const Tensor values = steps.apply(op.inner, operands);
  give_quantized(call, op.channels_last ? steps.channels_last(values) : values, op.output, codes);
}

void block_matmul(const op::BlockMatMul& op, Call& call) {
  const Steps steps(call);
  require_rank(call, 0, 1);
  Shape shape = call.shape(0);
  const Index blocks = (op.depth + op.block_size - 1) / op.block_size;
  if (call.tensor(1).size() == 0) unsupported("there is no device kernel for a projection that is left out");
  require(shape.back() == op.depth && call.tensor(2).size() == op.columns * blocks,
          "A and the scales do not fit K and N");
  const auto packed = [&](std::size_t input, Index count) -> Unpack::Packed {
    if (!call.has(input)) return {};
    const Index pitch = call.tensor(input).size() / op.columns;
    const bool real = input == 3 && is_real(call.dtype(input));
    require(real ? pitch == count : call.dtype(input) == DType::UInt8 && pitch * 8 >= count * op.bits,
            "{} does not hold {} rows of {}", describe(call.tensor(input)), op.columns, count);
    return {real ? float_input(call, input) : call.input(input), pitch};
  };
  require(call.has(1), "the weights are missing");
  const Tensor a = steps.floats(0).reshaped({call.tensor(0).size() / op.depth, op.depth});
  const Tensor weights = call.temporary(a.dtype(), {op.columns, op.depth});
  call.launch(weights.size(), Unpack{packed(1, op.depth), float_input(call, 2), packed(3, blocks), ref_of(weights),
                                     op.depth, op.block_size, blocks, static_cast<int>(op.bits)});
  shape.back() = op.columns;
  call.give(0, steps.apply(op::Gemm{.transpose_b = true}, {a, weights, call.on_device(5)}).reshaped(shape));
}

const Operators kOperators{implement(activated),           implement(transposed_matmul), implement(skip_normalization),
                           implement(embed_normalization), implement(integer_product),   implement(dynamic_quantize),
                           implement(dynamic_matmul),      implement(requantized),       implement(block_matmul)};

}  // namespace
}  // namespace nodediff::cuda
