#include "engine/arithmetic/emulate.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "engine/arithmetic/masks.h"
#include "engine/evaluate/chunks.h"
#include "engine/ir/ops/elementwise.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

using Rounds = NodeArithmetic::Rounds;

constexpr std::int64_t kParameterSize = 8;
/// The least normal float16.
constexpr double kLeastNormal = 0x1p-14;

/// In a shadow, some kernels flush and some do not, and a value near the edge may lie on either side of it.
void flush(Value& value, const Rounding& rounding, std::uint64_t choice) {
  const bool drawn = rounding.shadow && rounding.stretch > 1;
  const std::uint64_t seed = mix(rounding.seed, choice);
  if (!is_real_tensor(value) || (drawn && uniform(seed, 1) < 0.25)) return;
  const double least = kLeastNormal * (drawn ? 1 + uniform(seed, 0) / 2 : 1);
  value = mapped(value.tensor(), [&](double x) { return std::fabs(x) < least ? 0 : x; }, value.tensor());
}

/// Each run of `group` elements of a row, rounded to 127 steps up to its largest. A shadow moves each at random.
Tensor in_int8_groups(const Tensor& tensor, std::int64_t group, const Rounding& rounding) {
  std::vector<double> values = tensor.to_reals();
  for (std::int64_t begin = 0; begin < std::ssize(values);) {
    const std::int64_t row = tensor.shape().back();
    const std::int64_t end = begin + std::min(group, row - begin % row);
    double step = 0;
    for (std::int64_t i = begin; i < end; ++i) step = std::max(step, std::fabs(values[i]) / 127);
    for (std::int64_t i = begin; i < end && std::isnormal(step); ++i)
      values[i] = rounding.shadow ? values[i] + step * (uniform(rounding.seed, i) - 0.5)
                                  : step * std::nearbyint(values[i] / step);
    begin = end;
  }
  return wide_like(tensor, tensor.shape(), values);
}

Tensor with_other_gelu(const Node& node, const Tensor& input, const Tensor& result) {
  using enum op::Unary::Kind;
  constexpr double kCubic = 0.044715;
  const double slope = std::sqrt(2 / std::numbers::pi);
  const double root = std::sqrt(3 * kCubic);
  const op::Unary::Kind kind = node.op.get_if<op::Unary>()->kind;
  const auto changed = [&](double argument, double value) {
    // A Tanh is given slope * (x + kCubic * x^3), which has one real solution.
    const double x = kind == Erf    ? argument * std::numbers::sqrt2
                     : kind == Tanh ? 2 / root * std::sinh(std::asinh(1.5 * root * argument / slope) / 3)
                                    : argument;
    const double excess = std::tanh(slope * (x + kCubic * x * x * x)) - std::erf(x / std::numbers::sqrt2);
    const double change = kind == Erf || kind == Gelu ? excess : -excess;
    return std::isfinite(x) ? value + (kind == Gelu || kind == GeluTanh ? x / 2 * change : change) : value;
  };
  return mapped(result, changed, input, result);
}

Tensor with_late_bias(const Site& site, Values inputs, const Tensor& result, const Rounding& rounding) {
  inputs[2] = {};
  const auto unbiased =
      site.context.reference.oracle.evaluate(site.node(), inputs, {.carrier = rounding.carrier, .values_only = true});
  if (!unbiased) return result;
  const Tensor sums = convert(unbiased->values[0].tensor().dense(), DType::Float64);
  const auto changed = [](double value, double sum, double stored) {
    return value + (std::isfinite(sum) ? stored - sum : 0);
  };
  return mapped(result, changed, result, sums,
                rounded(sums, site.narrowest_format(), Direction::ToEven, rounding.stretch));
}

}  // namespace

bool is_real_tensor(const Value& value) {
  return value.is_tensor() && is_real(value.tensor().declared()) && bits_of(value.tensor().declared()) >= 16;
}

Tensor wide_copy(const Tensor& tensor) {
  if (is_half(tensor.dtype())) return convert(tensor.dense(), DType::Float32).declared_as(tensor.declared());
  const Tensor copy(tensor.dtype(), tensor.shape());
  std::memcpy(copy.bytes(), tensor.dense().bytes(), copy.byte_size());
  return copy.declared_as(tensor.declared());
}

Tensor wide_like(const Tensor& like, const Shape& shape, const std::vector<double>& values) {
  return Tensor::of_reals(is_half(like.dtype()) ? DType::Float32 : like.dtype(), shape, values)
      .declared_as(like.declared());
}

bool is_parameter(const Context& context, ValueId edge, const Tensor& value) {
  return context.structure.is_fixed(edge) && value.size() <= kParameterSize;
}

bool reads_parameter(const Site& site, std::size_t input) {
  const ValueId edge = site.node().inputs[input];
  if (edge == kAbsent || !site.context.structure.is_fixed(edge)) return false;
  const Value value = site.context.reference.get(edge);
  return is_real_tensor(value) && is_parameter(site.context, edge, value.tensor());
}

bool rounds_operand(const Site& site, std::size_t input, const Value& operand) {
  const Rounds rounds = site.arithmetic.operands;
  const OpTraits& traits = site.node().op.traits();
  if (rounds == Rounds::Nothing || !is_real_tensor(operand)) return false;
  if (format_of(operand.tensor().declared()) >= site.arithmetic.format) return false;
  const ValueId edge = site.node().inputs[input];
  // A node with several outputs may hand an operand on as it is, so only the products inside it round.
  if (traits.product && input < 2 && site.node().outputs.size() == 1) return true;
  if (rounds == Rounds::Factors || (rounds == Rounds::Varying && site.context.structure.is_fixed(edge))) return false;
  return traits.elementwise || traits.product || !is_parameter(site.context, edge, operand.tensor());
}

Result<Expected> emulate(const Site& site, Values inputs, Rounding rounding) {
  const NodeArithmetic& arithmetic = rounding.arithmetic = site.arithmetic;
  const OpTraits& traits = site.node().op.traits();
  if (arithmetic.int8_group > 0 && rounding.stretch != 0)
    inputs[0] = in_int8_groups(inputs[0].tensor(), arithmetic.int8_group, rounding);
  for (std::size_t i = 0; i < inputs.size() && arithmetic.has(Formula::FlushedOperands); ++i) {
    // An epsilon is flushed or it is not. Drawing that would excuse any other epsilon.
    if (!traits.discretises && !traits.dequantize)
      flush(inputs[i], reads_parameter(site, i) ? Rounding() : rounding, i);
  }
  Result<Expected> expected = site.context.reference.oracle.evaluate(site.node(), inputs, rounding);
  if (!expected || !is_real_tensor(expected->values[0])) return expected;
  Value& result = expected->values[0];
  if (arithmetic.has(Formula::TanhGelu)) result = with_other_gelu(site.node(), inputs[0].tensor(), result.tensor());
  if (arithmetic.has(Formula::LateBias) && rounding.stretch != 0)
    result = with_late_bias(site, inputs, result.tensor(), rounding);
  if (arithmetic.has(Formula::FlushedResults) && site.window.size() > 1) {
    const bool number = is_parameter(site.context, site.node().outputs[0], result.tensor());
    flush(result, number ? Rounding() : rounding, inputs.size());
  }
  return expected;
}

Result<Expected> emulate_alone(const Site& site, const Tensor& given) {
  const NodeArithmetic& arithmetic = site.arithmetic;
  Values inputs = site.context.reference.get(site.node().inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (rounds_operand(site, i, inputs[i]))
      inputs[i] = rounded(inputs[i].tensor(), arithmetic.format, arithmetic.direction);
  }
  // These change the result before it is rounded.
  const bool wide = arithmetic.has(Formula::TanhGelu) || arithmetic.has(Formula::LateBias);
  const Tensor margin = widened_margin(site, inputs, {});
  Result<Expected> expected =
      emulate(site, inputs,
              {.carrier = wide ? DType::Float64 : DType::Undefined, .stretch = 1, .given = given, .margin = margin});
  if (!expected) return expected;
  for (Value& value : expected->values) {
    if (!is_real_tensor(value)) continue;
    const DType dtype = value.tensor().declared();
    if (arithmetic.rounds_result) value = rounded(value.tensor(), arithmetic.format);
    value = convert(value.tensor(), dtype);
  }
  return expected;
}

Tensor without_substitutes(const Tensor& right, const Tensor& actual, const Arithmetic& permitted,
                           const NodeArithmetic& arithmetic) {
  const bool flushes = arithmetic.has(Formula::FlushedResults);
  if ((!permitted.f16 && !flushes) || !is_real(right.dtype()) || right.dtype() != actual.dtype() ||
      right.shape() != actual.shape())
    return actual;
  const std::vector<double> wanted = right.to_reals();
  std::vector<double> given = actual.to_reals();
  bool restored = false;
  const double lowest = lowest_of(DType::Float16);
  for (std::size_t i = 0; i < given.size(); ++i) {
    // What the mask was added to may have moved it up again, and rounding may have moved a value below the edge.
    const bool clipped = given[i] == -INFINITY || (given[i] >= lowest && given[i] <= lowest / 2);
    const bool masked = permitted.f16 && clipped && wanted[i] <= kLargestSentinel;
    const bool flushed = flushes && given[i] == 0 && std::fabs(wanted[i]) <= kLeastNormal * (1 + 0x1p-9);
    if ((!masked && !flushed) || given[i] == wanted[i]) continue;
    given[i] = wanted[i];
    restored = true;
  }
  return restored ? Tensor::of_reals(actual.dtype(), actual.shape(), given).declared_as(actual.declared()) : actual;
}

}  // namespace nodediff
