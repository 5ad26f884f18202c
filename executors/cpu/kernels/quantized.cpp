#include "executors/cpu/kernels/quantized.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/ir/elements.h"
#include "engine/ir/ops/operands.h"
#include "engine/ir/ops/quantize.h"
#include "engine/ir/ops/quantized.h"
#include "engine/ir/packed.h"
#include "engine/ir/shapes.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "executors/cpu/evaluate.h"
#include "executors/cpu/kernels/parts.h"

namespace nodediff::cpu {
namespace {

using Kind = op::Binary::Kind;

constexpr double kUnit = 0x1p-24;
/// Of the difference between a byte and its zero point, which has its type.
constexpr std::int64_t kLargestByte = 255;
/// Packed weights are widened in panels of this many.
constexpr std::int64_t kWeightsAtOnce = 1 << 22;

/// In float64, which holds every sum of products of 8- and 16-bit integers exactly, so it needs no budget.
Tensor exactly(const Op& op, const Values& inputs) {
  return evaluate(op, inputs, 1, Rounding{.values_only = true}, nullptr).values[0].tensor();
}

Tensor wide(const Tensor& tensor) { return convert(tensor, DType::Float64).declared_as(DType::Float64); }

/// A scale, zero point or bias. If it is a vector, it goes along the axis that has `trailing` axes after it.
Tensor parameter(const Tensor& given, std::int64_t trailing) {
  if (given.size() == 1) return wide(given).reshaped({});
  if (given.rank() != 1) return wide(given);
  Shape shape(trailing + 1, 1);
  shape[0] = given.size();
  return wide(given).reshaped(shape);
}

Tensor combined(Kind kind, const Tensor& whole, const Tensor& part) {
  require_broadcasts_to(part.shape(), whole.shape());
  return exactly(op::Binary{kind}, {whole, part});
}

/// Stored as `dtype`, which must hold the differences.
Tensor less_zero_point(const Call& call, const Tensor& data, std::size_t zero, std::int64_t trailing,
                       DType dtype = DType::Float64) {
  const auto stored = [&](const Tensor& tensor) { return convert(tensor, dtype).declared_as(dtype); };
  if (!call.has(zero)) return stored(data);
  const Tensor zeros = parameter(call.tensor(zero), trailing);
  if (zeros.size() != 1) return combined(Kind::Sub, stored(data), stored(zeros));
  return exactly(op::Dequantize{}, {data, Tensor::of_reals(dtype, {}, {1}), call.tensor(zero)});
}

/// Moves the channels from the last axis to axis 1, or back.
Tensor with_channels(const Tensor& tensor, bool first) {
  require(tensor.rank() >= 3, "{} has no channel axis", describe(tensor));
  std::vector<std::int64_t> axes(tensor.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, first ? axes.end() - 1 : axes.begin() + 2, axes.end());
  return transposed(tensor, axes);
}

/// Rounds float64 values to the output's grid. `errors`, if there are any, and `floor` are scales in their units.
void requantize(Call& call, const op::QuantizedInputs& output, DType fallback, const Tensor& values,
                const Tensor& errors, double floor) {
  const DType dtype = call.has(output.zero) ? call.dtype(output.zero) : fallback;
  call.declare(0, {dtype, values.shape()});
  const Tensor steps = combined(Kind::Div, values, parameter(call.tensor(output.scale), 1));
  const Tensor zero_tensor =
      call.has(output.zero) ? parameter(call.tensor(output.zero), 1) : Tensor::zeros(DType::Float64, {});
  const Tensor spread = zero_tensor.size() == 1 ? zero_tensor : expanded(zero_tensor, values.shape());
  const auto zeros = spread.span<const double>();
  const auto zero = [&](std::int64_t i) { return zeros[zeros.size() == 1 ? 0 : i]; };
  const double step = errors || floor != 0 ? std::fabs(call.real(output.scale)) : 1;
  const auto v = steps.span<const double>();
  const double lowest = lowest_of(dtype);
  const double highest = highest_of(dtype);
  const auto before = [&](std::int64_t i) {
    const double error = (floor + (errors ? errors.span<const double>()[i] : 0)) / step;
    return Unrounded{v[i], kUnit * (kSigmas * (std::fabs(v[i]) + error) + std::fabs(zero(i))), 0, 1, std::isnan(v[i])};
  };
  const bool whole = is_integer(dtype);
  call.quantise(0, before, [&](std::int64_t i, double value) {
    return std::clamp((whole ? std::nearbyint(value) : value) + zero(i), lowest, highest);
  });
}

void integer_product(const op::IntegerProduct& op, Call& call) {
  const auto operand = [&](std::size_t input, bool transpose) {
    return transpose ? transposed(call.codes(input), {1, 0}) : call.codes(input);
  };
  const Tensor a = op.channels_last ? with_channels(call.codes(op.a.data), true) : operand(op.a.data, op.transpose_a);
  const Tensor b = operand(op.b.data, op.transpose_b);
  const std::int64_t spatial = op.conv ? std::max<std::int64_t>(b.rank() - 2, 0) : 0;
  const auto is_byte = [&](const Tensor& codes, std::size_t zero) {
    return is_integer(codes.dtype()) && bits_of(codes.dtype()) <= 8 &&
           (!call.has(zero) || call.tensor(zero).dtype() == codes.dtype());
  };
  const bool bytes = is_byte(a, op.a.zero) && is_byte(b, op.b.zero) && !call.rounding().clipping;
  const DType narrowest = bytes ? DType::Float32 : DType::Float64;
  const Tensor left = less_zero_point(call, a, op.a.zero, op.conv ? spatial : 1, narrowest);
  const Tensor right = less_zero_point(call, b, op.b.zero, op.conv ? spatial + 1 : 0, narrowest).dense();
  const std::int64_t terms = op.conv           ? extent_of(right.shape(), 1, right.rank())
                             : left.rank() > 0 ? left.shape().back()
                                               : 0;
  const Rounding exact{.carrier = DType::Float64,
                       .small_integers = bytes && terms <= INT32_MAX / (kLargestByte * kLargestByte),
                       .values_only = true,
                       .multiplier = call.rounding().multiplier};
  Tensor sums =
      evaluate(op.conv ? Op(*op.conv) : Op(op::MatMul{}), Values{left, right}, 1, exact, nullptr).values[0].tensor();
  const bool real_bias = call.has(op.bias) && is_real(call.dtype(op.bias));
  const bool whole_bias = call.has(op.bias) && !real_bias;
  if (!call.has(op.a.scale) && !whole_bias && exact.small_integers) return call.set(0, convert(sums, DType::Int32));
  sums = wide(sums);
  if (whole_bias) sums = combined(Kind::Add, sums, parameter(call.codes(op.bias), spatial));
  // Sums that overflow wrap.
  if (!call.has(op.a.scale)) return call.set(0, convert(convert(sums, DType::Int64), DType::Int32));

  const Tensor scales = exactly(op::Binary{Kind::Mul}, {parameter(call.tensor(op.a.scale), op.conv ? spatial : 1),
                                                        parameter(call.tensor(op.b.scale), spatial)});
  Tensor values =
      combined(Kind::Mul, sums, combined(Kind::Mul, scales, Tensor::of_reals(DType::Float64, {}, {op.alpha})));
  if (op.channels_last) values = with_channels(values, false);
  if (call.has(op.output.scale)) {
    // A multiplier in fixed point first rounds to about one unit of the accumulator.
    const bool twice = call.rounding().arithmetic.has(Formula::FixedPoint) && scales.size() > 0;
    const double unit = twice ? std::fabs(op.alpha) * std::ranges::max(scales.span<const double>()) : 0;
    return requantize(call, op.output, a.declared(), values, {}, unit / (kSigmas * kUnit));
  }

  const Tensor result = real_bias ? combined(Kind::Add, values, parameter(call.tensor(op.bias), 0)) : values;
  call.declare(0, {call.dtype(op.a.scale), result.shape()});
  std::ranges::copy(result.span<const double>(), call.real_output().begin());
  std::ranges::transform(values.span<const double>(), result.span<const double>(), call.scales().begin(),
                         [](double product, double total) { return std::fabs(product) + std::fabs(total); });
}

void dynamic_matmul(const op::DynamicMatMul& /*op*/, Call& call) {
  Values inputs = call.apply(op::DynamicQuantize{}, {call.value(0)}, 3);
  inputs.insert(inputs.end(), call.values().begin() + 1, call.values().end());
  call.set(0, call.apply(op::IntegerProduct{.a = {0, 1, 2}, .b = {3, 4, 5}, .bias = 6}, inputs));
}

void requantized(const op::Requantized& op, Call& call) {
  Values operands;
  // Kernels fold the zero points into one constant, so they round numbers as large as an operand's whole range.
  double ranges = 0;
  DType dtype = DType::UInt8;
  for (const op::QuantizedInputs& input : op.operands) {
    Tensor operand = call.tensor(input.data);
    if (call.has(input.scale)) {
      operand = call.codes(input.data);
      dtype = operand.declared();
      ranges += std::fabs(call.real(input.scale)) * highest_of(dtype);
      operand =
          combined(Kind::Mul, less_zero_point(call, operand, input.zero, 0), parameter(call.tensor(input.scale), 0))
              .declared_as(DType::Float32);
    }
    operands.emplace_back(op.channels_last ? with_channels(operand, true) : operand);
  }
  const Expected real = evaluate(op.inner, operands, 1, Rounding{.carrier = DType::Float64}, nullptr);
  const Tensor values = wide(real.values[0].tensor());
  const Tensor errors(DType::Float64, values.shape());
  fill_scales(real.budgets[0], 0, values.span<const double>(), errors.span<double>());
  const auto laid_out = [&](const Tensor& tensor) { return op.channels_last ? with_channels(tensor, false) : tensor; };
  requantize(call, op.output, dtype, laid_out(values), laid_out(errors), ranges);
}

/// A, moved by as much as rounding it to the narrowest permitted type would.
Tensor coarsened(const op::BlockMatMul& op, Call& call) {
  const auto a = call.reals(0);
  const Tensor result = wide_zeros(call.tensor(0), call.shape(0));
  for (std::int64_t begin = 0; begin < std::ssize(a);) {
    const std::int64_t end = begin + std::min(op.block_size, op.depth - begin % op.depth);
    double largest = 0;
    for (std::int64_t i = begin; i < end; ++i) largest = std::max(largest, std::fabs(a[i]));
    for (; begin < end; ++begin) {
      const double step = op.narrowest == DType::Int8 ? largest / 127 : spacing_of(op.narrowest, a[begin]);
      result.span<double>()[begin] = a[begin] + step * (uniform(call.rounding().seed, begin) - 0.5);
    }
  }
  return result;
}

/// The weights of these columns of the result, as [count, K].
Tensor dequantised_panel(const op::BlockMatMul& op, Call& call, std::int64_t first, std::int64_t count) {
  const auto rows_of = [&](std::size_t input) {
    const Tensor& all = call.tensor(input);
    return sliced(all.reshaped({op.columns, all.size() / op.columns}), 0, first, count);
  };
  const Tensor scales = rows_of(2);
  Tensor codes = unpacked(rows_of(1), count, op.depth, op.bits);
  Tensor zeros = expanded(Tensor::of_integers(DType::UInt8, {}, {1 << (op.bits - 1)}), scales.shape());
  if (call.has(3) && is_real(call.dtype(3))) {
    zeros = rows_of(3);
    codes = convert(codes, zeros.declared());
  } else if (call.has(3)) {
    zeros = unpacked(rows_of(3), count, scales.shape()[1], op.bits);
  }
  return call.apply(op::Dequantize{{1, op.block_size}}, {codes, scales, zeros});
}

void block_matmul(const op::BlockMatMul& op, Call& call) {
  require_rank(call, 0, 1);
  Shape shape = call.shape(0);
  require(shape.back() == op.depth, "A has {} columns, but K is {}", shape.back(), op.depth);
  const Shape blocks{op.columns, (op.depth - 1) / op.block_size + 1};
  shape.back() = op.columns;
  if (call.has(5)) op::require_shape(call, 5, {op.columns});
  // An empty B stands for a projection that is left out.
  if (call.tensor(1).size() == 0)
    return call.set(0, call.has(5) ? expanded(call.tensor(5), shape) : zeros_like(call.tensor(0), shape));
  op::require_shape(call, 1, {blocks[0], blocks[1], op.block_size / (8 / op.bits)});
  require(call.dtype(2) == call.dtype(0) && call.tensor(2).size() == element_count(blocks),
          "the scales must be {}{}, not {}", name_of(call.dtype(0)), to_string(blocks), describe(call.tensor(2)));
  if (call.has(3)) {
    const Shape wanted{blocks[0], is_real(call.dtype(3)) ? blocks[1] : (blocks[1] * op.bits + 7) / 8};
    require(call.tensor(3).size() == element_count(wanted), "the zero points must have shape {}, but are {}",
            to_string(wanted), describe(call.tensor(3)));
  }
  const Tensor a = call.rounding().shadow && op.narrowest != DType::Undefined ? coarsened(op, call) : call.tensor(0);
  const std::int64_t at_once = std::max<std::int64_t>(1, kWeightsAtOnce / op.depth);
  std::vector<Tensor> panels;
  for (std::int64_t first = 0; first < op.columns; first += at_once) {
    const std::int64_t count = std::min(at_once, op.columns - first);
    panels.push_back(call.apply(op::Gemm{.transpose_b = true},
                                {a.reshaped({a.size() / op.depth, op.depth}), dequantised_panel(op, call, first, count),
                                 call.has(5) ? Value(sliced(call.tensor(5), 0, first, count)) : Value()}));
  }
  call.set(0, concatenated(panels, 1).reshaped(shape));
}

const Kernels kKernels{kernel(integer_product, true), kernel(dynamic_matmul), kernel(requantized, true),
                       kernel(block_matmul, true)};

}  // namespace

Tensor unpacked(const Tensor& packed, std::int64_t rows, std::int64_t count, std::int64_t bits) {
  const std::int64_t pitch = packed.size() / rows;
  if (packed.dtype() != DType::UInt8 || packed.size() % rows != 0 || pitch * 8 / bits < count)
    fail("{} does not hold {} rows of {} codes", describe(packed), rows, count);
  if (bits == 8) return sliced(packed.reshaped({rows, pitch}), 1, 0, count);
  const Tensor codes(DType::UInt8, {rows, pitch * 8 / bits});
  const std::string_view bytes(reinterpret_cast<const char*>(packed.bytes()), packed.byte_size());
  SubByteStorage(bits == 4 ? DType::UInt4 : DType::UInt2, codes.size(), bytes, nullptr)
      .download(0, codes.span<std::byte>());
  return sliced(codes, 1, 0, count);
}

}  // namespace nodediff::cpu
