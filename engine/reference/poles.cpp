#include "engine/reference/poles.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "engine/ir/elements.h"
#include "engine/ir/ops/elementwise.h"
#include "engine/ir/ops/logarithmic.h"
#include "engine/reference/budget.h"

namespace nodediff {
namespace {

using Unary = op::Unary::Kind;
using Binary = op::Binary::Kind;

struct Pole {
  double at = 0;
  /// On this side of it the result is NaN already.
  bool undefined = false;
};

Pole nearest_pole(const Node& node, double x) {
  if (node.op.get_if<op::Log1p>() != nullptr) return {-1, x < -1};
  const auto* unary = node.op.get_if<op::Unary>();
  switch (unary != nullptr ? unary->kind : Unary::Reciprocal) {
    case Unary::Tan:
      return {x - std::remainder(x - std::numbers::pi / 2, std::numbers::pi)};
    case Unary::Atanh:
      return {std::copysign(1.0, x), std::fabs(x) > 1};
    case Unary::Log:
      return {0, x < 0};
    default:
      return {};
  }
}

}  // namespace

std::optional<std::size_t> operand_with_poles(const Node& node, const Values& operands) {
  if (node.op.get_if<op::Log1p>() != nullptr) return 0;
  if (const auto* unary = node.op.get_if<op::Unary>()) {
    for (const Unary kind : {Unary::Reciprocal, Unary::Log, Unary::Tan, Unary::Atanh}) {
      if (unary->kind == kind) return 0;
    }
  }
  const auto* binary = node.op.get_if<op::Binary>();
  if (binary == nullptr) return std::nullopt;
  if (binary->kind == Binary::Div) return 1;
  const auto is_negative = [](double exponent) { return exponent < 0; };
  if (binary->kind == Binary::Pow && operands[1].is_tensor() &&
      std::ranges::any_of(operands[1].tensor().dense().to_reals(), is_negative))
    return 0;
  return std::nullopt;
}

void void_near_poles(const Node& node, const Tensor& operand, const Tensor& right) {
  const std::vector<double> rights = right.to_reals();
  std::vector<double> values = operand.to_reals();
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double reach = kSigmas * std::fabs(values[i] - rights[i]);
    if (reach == 0 || !std::isfinite(reach)) continue;
    const Pole pole = nearest_pole(node, rights[i]);
    if (std::fabs(rights[i] - pole.at) < reach)
      values[i] = pole.undefined ? pole.at : std::numeric_limits<double>::quiet_NaN();
  }
  write_reals(operand, 0, values);
}

}  // namespace nodediff
