#include "engine/arithmetic/candidates.h"

#include <algorithm>
#include <limits>

#include "engine/arithmetic/emulate.h"
#include "engine/arithmetic/shadow.h"

namespace nodediff {
namespace {

using Rounds = NodeArithmetic::Rounds;
enum class Results { None, OfProducts, All };

struct Variant {
  Rounds operands;
  Results results;
  Direction direction = Direction::ToEven;
};

/// cuBLAS rounds ties either way, by kernel. Triton truncates.
constexpr Variant kOfTf32[]{
    {Rounds::Factors, Results::None},
    {Rounds::Factors, Results::None, Direction::TiesAway},
    {Rounds::Factors, Results::None, Direction::TowardZero},
};
constexpr Variant kOfHalves[]{
    {Rounds::All, Results::All},
    // Constants stay as they are.
    {Rounds::Varying, Results::All},
    // As autocast does.
    {Rounds::All, Results::OfProducts},
    {Rounds::Factors, Results::OfProducts},
    {Rounds::Factors, Results::None},
    {Rounds::Nothing, Results::All},
    {Rounds::Varying, Results::None},
    {Rounds::Factors, Results::None, Direction::TowardZero},
};
constexpr std::int64_t kWholeRow = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kInt8Groups[]{32, 64, 128, 256, 16, kWholeRow};

Adjustment narrowing(const Allowance& allowance, Variant variant, bool undetermined) {
  const auto apply = [=, format = allowance.format](Site& site) {
    const bool product = site.node().op.traits().product;
    const auto is_wider = [&](ValueId edge) {
      const DType dtype = site.context.reference.dtype(edge);
      return is_real(dtype) && bits_of(dtype) >= 16 && format_of(dtype) < format;
    };
    if (!product && (variant.operands == Rounds::Factors || variant.results == Results::OfProducts)) return;
    if (std::ranges::none_of(site.node().inputs, is_wider) && std::ranges::none_of(site.node().outputs, is_wider))
      return;
    site.arithmetic.format = format;
    site.arithmetic.operands = variant.operands;
    site.arithmetic.rounds_result = variant.results != Results::None;
    if (!undetermined) site.arithmetic.direction = variant.direction;
    site.arithmetic.undetermined = undetermined;
  };
  return {apply,
          allowance.flag,
          nullptr,
          allowance.format,
          variant.results != Results::None,
          variant.direction == Direction::TowardZero};
}

Adjustment in_int8(std::int64_t group) {
  const auto apply = [group](Site& site) {
    if (has_only_weights_quantised(site)) site.arithmetic.int8_group = group;
  };
  return {apply, &Arithmetic::int8_activations};
}

Adjustment by_formula(const FormulaRow& row) {
  const auto apply = [&row](Site& site) {
    if (row.applies(site)) site.arithmetic.add(row.formula);
  };
  return {apply, row.allowance, &row};
}

/// A node that flushes a small constant when it runs alone may get it as float32 once it is fused.
Adjustment without_flushed_numbers() {
  const auto apply = [](Site& site) {
    for (std::size_t i = 0; i < site.node().inputs.size() && site.window.size() > 1; ++i) {
      if (reads_parameter(site, i)) site.arithmetic.formulas.reset(static_cast<std::size_t>(Formula::FlushedOperands));
    }
  };
  return {apply, &Arithmetic::flush};
}

bool is_permitted(const FormulaRow& row, const Conditions& conditions) {
  // What the operator's own definition does needs no note, and is no shortcut.
  return row.allowance != nullptr ? conditions.arithmetic.*row.allowance : !conditions.strict || !row.note;
}

}  // namespace

std::vector<std::vector<Adjustment>> exact_changes(const Conditions& conditions) {
  std::vector<std::vector<Adjustment>> groups(2);
  for (const Allowance& allowance : kAllowances) {
    if (allowance.format == Format::None || !(conditions.arithmetic.*allowance.flag)) continue;
    for (const Variant& variant :
         allowance.format == Format::Tf32 ? std::span(kOfTf32) : std::span<const Variant>(kOfHalves))
      groups[0].push_back(narrowing(allowance, variant, false));
  }
  if (conditions.arithmetic.int8_activations)
    std::ranges::transform(kInt8Groups, std::back_inserter(groups[1]), in_int8);
  for (const FormulaRow& row : formulas()) {
    if (row.kind == FormulaRow::Kind::Exact && is_permitted(row, conditions)) groups.push_back({by_formula(row)});
  }
  if (conditions.arithmetic.flush) groups.push_back({without_flushed_numbers()});
  return groups;
}

std::vector<Adjustment> inexact_changes(const Conditions& conditions) {
  std::vector<Adjustment> changes;
  if (conditions.recorded) changes.push_back(with_unrounded_inputs(conditions));
  for (const FormulaRow& row : formulas()) {
    if (row.kind != FormulaRow::Kind::Exact && is_permitted(row, conditions)) changes.push_back(by_formula(row));
  }
  if (conditions.arithmetic.int8_activations) changes.push_back(in_int8(kWholeRow));
  for (const Allowance& allowance : kAllowances) {
    if (allowance.format != Format::None && conditions.arithmetic.*allowance.flag)
      changes.push_back(narrowing(allowance, allowance.format == Format::Tf32 ? kOfTf32[0] : kOfHalves[0], true));
  }
  return changes;
}

Conditions with_coarsest_format(const Context& context, Conditions conditions, std::span<const NodeId> nodes) {
  for (const Adjustment& change : inexact_changes(conditions)) {
    for (const NodeId node : change.formula == nullptr ? nodes : std::span<const NodeId>()) {
      Site site{context, nodes, node, conditions.of(node)};
      change.apply(site);
      conditions.fitted[node] = site.arithmetic;
    }
  }
  return conditions;
}

Adjustment with_unrounded_inputs(const Conditions& conditions) {
  return {[printed = conditions.printed](Site& site) {
    const auto is_uncertain = [&](ValueId edge) {
      return !site.is_inside(edge) && (printed || is_half(site.context.reference.dtype(edge))) &&
             is_rounded_for_the_record(site.context, edge);
    };
    site.arithmetic.unrounded_inputs = std::ranges::any_of(site.node().inputs, is_uncertain);
  }};
}

NodeArithmetic evaluated_part(const NodeArithmetic& arithmetic) {
  NodeArithmetic part{arithmetic.format, arithmetic.operands, arithmetic.direction, arithmetic.rounds_result};
  using enum Formula;
  for (const Formula formula : {TanhGelu, FlushedOperands, LateBias, StoredNormalised, StoredScaled, RangeEnds,
                                FixedPoint, NarrowOperations, HalfAccumulator}) {
    if (arithmetic.has(formula)) part.add(formula);
  }
  return part;
}

bool is_sampled(const NodeArithmetic& arithmetic) {
  return arithmetic.undetermined || arithmetic.unrounded_inputs || arithmetic.int8_group > 0;
}

}  // namespace nodediff
