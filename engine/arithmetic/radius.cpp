#include "engine/arithmetic/radius.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/arithmetic/emulate.h"
#include "engine/ir/elements.h"
#include "engine/ir/ops/elementwise.h"
#include "engine/ir/ops/indexing.h"
#include "engine/ir/shapes.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

using Unary = op::Unary::Kind;
using Binary = op::Binary::Kind;

/// The elements of a tensor as broadcasting repeats them. An empty one gives zeros.
std::vector<double> repeated(const Tensor& tensor, const Shape& shape) {
  const Tensor from = tensor ? tensor.dense() : Tensor::zeros(DType::Float32, {});
  Shape strides(shape.size());
  const std::size_t lead = shape.size() - from.shape().size();
  for (std::size_t axis = 0; axis < from.shape().size(); ++axis)
    strides[lead + axis] = from.shape()[axis] == 1 ? 0 : from.strides()[axis];
  return Tensor(from.dtype(), shape, strides, from.offset(), from.storage()).to_reals();
}

/// A test for equality turns at a single point, which noise never hits. A kernel may: Sigmoid(-20) can be exactly 0.
void flip_equality(Values& operands, std::span<const Tensor> radii, int direction) {
  const Tensor first = operands[0].tensor();
  const bool paired = operands.size() > 1;
  const Shape shape = paired ? broadcast(first.shape(), operands[1].tensor().shape()) : first.shape();
  std::vector<double> values = repeated(first, shape);
  const std::vector<double> targets = repeated(paired ? operands[1].tensor() : Tensor(), shape);
  const std::vector<double> own = repeated(radii[0], shape);
  const std::vector<double> other = repeated(paired ? radii[1] : Tensor(), shape);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double radius = own[i] + other[i];
    if (!std::isfinite(radius)) continue;
    if (values[i] == targets[i]) {
      if (direction <= 0) values[i] += radius;
    } else if (direction >= 0 && std::fabs(values[i] - targets[i]) <= radius) {
      values[i] = targets[i];
    }
  }
  operands[0] = wide_like(first, shape, values);
}

bool is_remainder(const Node& node) { return is_kind<op::Binary>(node, {Binary::Mod, Binary::FMod}); }

/// The operand at some values of which the result is not finite although it is finite on both sides, if there is one.
std::optional<std::size_t> operand_with_poles(const Node& node, const Values& operands) {
  if (is_kind<op::Unary>(node, {Unary::Reciprocal, Unary::Tan})) return 0;
  if (is_kind<op::Binary>(node, {Binary::Div}) || is_remainder(node)) return 1;
  if (!is_kind<op::Binary>(node, {Binary::Pow})) return {};
  const auto is_negative = [](double exponent) { return exponent < 0; };
  return std::ranges::any_of(operands[1].tensor().to_reals(), is_negative) ? std::optional(0) : std::nullopt;
}

double distance_to_pole(const Node& node, double x) {
  const bool periodic = is_kind<op::Unary>(node, {Unary::Tan});
  return std::fabs(periodic ? std::remainder(x - std::numbers::pi / 2, std::numbers::pi) : x);
}

}  // namespace

void flip(const Node& node, Values& operands, std::span<const Tensor> radii, int direction, std::uint64_t seed) {
  if (std::ranges::none_of(radii, &Tensor::operator bool)) return;
  if (is_kind<op::Binary>(node, {Binary::Equal}) || node.op.traits().cast == DType::Bool || is_any<op::NonZero>(node))
    return flip_equality(operands, radii, direction);
  // Operands that are moved apart, one way and then the other, flip every threshold that can flip.
  const bool apart = direction != 0 && node.op.traits().elementwise;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!radii[i]) continue;
    const Tensor& operand = operands[i].tensor();
    std::vector<double> values = operand.to_reals();
    const std::vector<double> radius = radii[i].to_reals();
    const auto signs = static_cast<std::uint32_t>(mix(seed, i + 1));
    for (std::uint32_t k = 0; k < values.size(); ++k) {
      const double share = apart ? direction * (i == 0 ? 1 : -1) : uniform(seed, 0) * random_sign(signs, k);
      if (std::fabs(values[k] + share * radius[k]) <= highest_of(DType::Float32)) values[k] += share * radius[k];
    }
    operands[i] = wide_like(operand, operand.shape(), values);
  }
}

bool is_curved(const Node& node) {
  if (is_remainder(node)) return true;
  const OpTraits& traits = node.op.traits();
  return traits.elementwise && !traits.moves && !traits.cast && !traits.discretises && !traits.decider &&
         !traits.random && !is_kind<op::Binary>(node, {Binary::Add, Binary::Sub}) && !is_any<op::Where>(node);
}

Tensor within_range(const Oracle& oracle, const Node& node, const Values& right_operands, const Values& operands,
                    const Tensor& result) {
  const auto is_like = [](const Value& a, const Value& b) { return !a || a.tensor().shape() == b.tensor().shape(); };
  if (!std::ranges::equal(right_operands, operands, is_like)) return result;
  const auto operands_at = [&](double reach) {
    Values moved = operands;
    for (std::size_t i = 0; i < moved.size(); ++i) {
      if (!is_real_tensor(moved[i]) || moved[i].tensor().bytes() == right_operands[i].tensor().bytes()) continue;
      std::vector<double> values = right_operands[i].tensor().to_reals();
      const std::vector<double> given = operands[i].tensor().to_reals();
      for (std::size_t k = 0; k < values.size(); ++k)
        values[k] = std::isfinite(given[k] - values[k]) ? values[k] + reach * (given[k] - values[k]) : given[k];
      moved[i] = wide_like(operands[i].tensor(), operands[i].tensor().shape(), values);
    }
    return moved;
  };
  const auto result_at = [&](double reach) {
    const auto end = oracle.evaluate(node, operands_at(reach), {.carrier = result.dtype(), .values_only = true});
    return (end ? end->values[0].tensor() : result).to_reals();
  };
  const std::vector<double> middle = result_at(0);
  std::vector<double> values = result.to_reals();
  // Both ways, since all shadows may err one way at an element.
  for (const double reach : {kSigmas, -kSigmas}) {
    const std::vector<double> end = result_at(reach);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double far = (end[i] - middle[i]) / kSigmas;
      // A mask that is the lowest value of its type was meant so, and is made exactly.
      if (middle[i] == lowest_of(result.declared())) continue;
      if (std::isfinite(middle[i]) != std::isfinite(end[i])) {
        values[i] = end[i];
      } else if (std::fabs(far) > 2 * std::fabs(values[i] - middle[i])) {
        values[i] = middle[i] + far;
      }
    }
  }
  if (const auto input = operand_with_poles(node, operands); input && is_real_tensor(operands[*input])) {
    const std::vector<double> right = repeated(right_operands[*input].tensor(), result.shape());
    const std::vector<double> given = repeated(operands[*input].tensor(), result.shape());
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (std::isfinite(middle[i]) && distance_to_pole(node, right[i]) < kSigmas * std::fabs(given[i] - right[i]))
        values[i] = NAN;
    }
  }
  return wide_like(result, result.shape(), values);
}

}  // namespace nodediff
