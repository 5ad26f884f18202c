#include "engine/analysis/ranges.h"

#include <algorithm>
#include <array>

#include "engine/ir/ops/elementwise.h"
#include "engine/ir/ops/fused.h"
#include "engine/ir/ops/predictors.h"
#include "engine/ir/ops/reduction.h"

namespace nodediff {
namespace {

/// A family of operators goes by its struct's name.
constexpr auto kPointwise = std::to_array<std::string_view>({"Clip", "Expm1", "Log1p"});
constexpr auto kOverflowing = std::to_array<std::string_view>(
    {"Softmax", "LogCumSumExp", "Loss", "Attention", "MultiHeadAttention", "SelfAttention", "GroupQueryAttention",
     "Gated", "Recurrent", "LpNormalization", "MeanVarianceNormalization"});
constexpr auto kNormalising = std::to_array<std::string_view>(
    {"LayerNormalization", "RmsNormalization", "GroupNormalization", "SkipNormalization"});

bool has_tails(op::Unary::Kind kind) {
  using enum op::Unary::Kind;
  return kind >= Exp && kind <= Shrink && kind != LeakyRelu;
}

Sensitivity sensitivity_of(const Op& op) {
  const auto is_among = [&](const auto& names) { return std::ranges::count(names, op.name()) > 0; };
  const auto overflows_if = [](bool exponentiates) {
    return exponentiates ? Sensitivity::Overflow : Sensitivity::None;
  };
  const auto transforms = [](const op::Prediction& each) { return each.transform != op::Prediction::Transform::None; };
  if (const auto* unary = op.get_if<op::Unary>())
    return has_tails(unary->kind) ? Sensitivity::Pointwise : Sensitivity::None;
  if (const auto* reduce = op.get_if<op::Reduce>()) return overflows_if(reduce->kind == op::Reduce::Kind::LogSumExp);
  if (const auto* fused = op.get_if<op::Activated>())
    return overflows_if(sensitivity_of(fused->activation) != Sensitivity::None);
  if (const auto* linear = op.get_if<op::LinearModel>()) return overflows_if(transforms(linear->prediction));
  if (is_among(kPointwise)) return Sensitivity::Pointwise;
  return is_among(kNormalising) ? Sensitivity::Scale : overflows_if(is_among(kOverflowing));
}

}  // namespace

Sensitivity sensitivity_of(const Node& node) { return sensitivity_of(node.op); }

}  // namespace nodediff
