#include "engine/judge/alone.h"

#include <algorithm>
#include <cmath>

#include "engine/arithmetic/printing.h"
#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/judge/residual.h"
#include "engine/judge/resolution.h"

namespace nodediff {
namespace {

/// Whether the specification allows any value at every element.
bool is_left_open(const Budget& budget) {
  if (!budget.low) return false;
  for (std::int64_t i = 0; i < budget.low.size(); ++i) {
    if (real_at(budget.low, i) != -INFINITY || real_at(budget.high, i) != INFINITY) return false;
  }
  return true;
}

/// For each element, where it would lie if every line along the axis were sorted by `keys`.
std::vector<std::int64_t> sorting_order(const Tensor& keys, std::int64_t axis) {
  const std::vector<double> values = keys.to_reals();
  const std::int64_t length = keys.shape()[axis];
  const std::int64_t stride = dense_strides(keys.shape())[axis];
  std::vector<std::int64_t> order(values.size());
  std::vector<std::int64_t> line(length);
  for (std::int64_t i = 0; i < keys.size() / length; ++i) {
    const std::int64_t first = i / stride * stride * length + i % stride;
    for (std::int64_t k = 0; k < length; ++k) line[k] = first + k * stride;
    std::ranges::stable_sort(
        line, [&](std::int64_t a, std::int64_t b) { return std::is_lt(std::weak_order(values[a], values[b])); });
    for (std::int64_t k = 0; k < length; ++k) order[first + k * stride] = line[k];
  }
  return order;
}

Values in_reference_order(const Expected& expected, const Values& actual) {
  const std::int64_t axis = expected.budgets.empty() ? -1 : expected.budgets[0].unordered_axis;
  if (axis < 0) return actual;
  // The last output that there is, such as TopK's indices, tells the elements apart best.
  std::size_t key = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (!actual[i]) continue;
    if (compare_form(expected.values[i], actual[i]).fault || actual[i].tensor().size() == 0) return actual;
    key = i;
  }
  const std::vector<std::int64_t> from = sorting_order(actual[key].tensor(), axis);
  const std::vector<std::int64_t> to = sorting_order(expected.values[key].tensor(), axis);
  Values ordered = actual;
  for (Value& value : ordered) {
    if (!value) continue;
    const Tensor source = value.tensor().dense();
    const Tensor target(source.dtype(), source.shape());
    const std::size_t width = width_of(source.dtype());
    for (std::size_t i = 0; i < from.size(); ++i)
      std::copy_n(source.bytes() + from[i] * width, width, target.bytes() + to[i] * width);
    value = target;
  }
  return ordered;
}

Criterion criterion_of(const Site& site, const Expected& expected, std::size_t output) {
  Criterion criterion{expected.budgets[output], site.context.settings.tolerances.of(site.node())};
  const Value& value = expected.values[output];
  if (criterion.fixed || !value.is_tensor() || !is_real(value.dtype())) return criterion;
  if (site.arithmetic.rounds_result) criterion.format = site.arithmetic.format;
  if (output == 0)
    criterion.reach =
        reach_of(site, {site.context.reference.get(site.node().inputs), value.tensor(), criterion.budget});
  return criterion;
}

}  // namespace

Judgement judge_alone(const Site& site, const Expected& expected, Values& actual, bool printed, double tolerance) {
  const Node& node = site.node();
  const bool random = site.context.structure.is_random(site.id);
  const bool discretises = node.op.traits().discretises || site.context.is_discretiser(site.id);
  const Values ordered = in_reference_order(expected, actual);
  Judgement judgement{.beyond_shadows = random || node.op.traits().unordered};
  for (std::size_t i = 0; i < ordered.size(); ++i) {
    if (!ordered[i]) continue;
    const Value& right = expected.values[i];
    Criterion criterion = criterion_of(site, expected, i);
    auto judge = std::make_shared<Judge>(right, criterion);
    if (tolerance < INFINITY && criterion.reach.noise && !criterion.reach.sparse &&
        !compare_form(right, ordered[i]).fault) {
      criterion.level =
          std::min(1.0, tolerance * Ensemble(right.tensor()).level_of(*judge, ordered[i].tensor().dense()));
      judge = std::make_shared<Judge>(right, criterion);
    }
    Comparison comparison = random ? compare_form(right, ordered[i]) : judge->compare(ordered[i]);
    if (const auto place = printed && comparison.fault ? last_printed_place(ordered[i]) : std::nullopt) {
      criterion.least = *place;
      judge = std::make_shared<Judge>(right, criterion);
      comparison = judge->compare(ordered[i]);
      judgement.benign_reason = printed_to(*place);
    }
    if (!comparison.passed() && judgement.passed()) {
      judgement.edge = node.outputs[i];
      judgement.given = ordered[i];
      judgement.judge = judge;
    }
    judgement.comparison.merge(comparison);
    const bool reordered = criterion.budget.unordered_axis >= 0 && !identical(ordered[i], actual[i]);
    actual[i] = comparison.passed() ? Value() : ordered[i];
    if (!comparison.passed() || random) continue;
    if (reordered) judgement.benign_reason = remark(Code::OpenOrder);
    // Shadows know that a discretiser may fall either way, but not of other results that have several right values. An
    // integer that is further off than its own tie and its zero point's explain is one that was left open.
    const bool flipped = discretises && !(is_integer(ordered[i].dtype()) && comparison.max_abs > 2);
    if ((comparison.ties > 0 && !flipped && site.context.structure.is_used(node.outputs[i])) ||
        (criterion.fixed && comparison.max_abs > 0 && !Judge(right, {criterion.budget}).compare(ordered[i]).passed()))
      judgement.beyond_shadows = true;
  }
  if (random) judgement.benign_reason = remark(Code::Random);
  // Fused with others, it may make yet something else of a NaN.
  const bool open_nan = expected.budgets[0].low && holds_nan(site.context.reference.get(node.inputs));
  judgement.beyond_shadows = judgement.beyond_shadows || open_nan;
  if (judgement.comparison.ties > 0)
    judgement.benign_reason = remark(open_nan ? Code::OpenNan : discretises ? Code::Tie : Code::OtherResult);
  if (judgement.comparison.gain > 1) judgement.benign_reason = remark(Code::LongSum);
  return judgement;
}

Resolution resolution_of(const Site& site, const Expected& expected, const Values& actual) {
  Resolution all{.by_slope = true};
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const Value& right = expected.values[i];
    if (!actual[i].is_tensor() || !is_real(right.dtype()) || compare_form(right, actual[i]).fault) continue;
    // Such a further output cannot be wrong, so it hides no fault.
    if (all.resolution && is_left_open(expected.budgets[i])) continue;
    const Criterion criterion = criterion_of(site, expected, i);
    const Judge judge(right, criterion);
    std::optional<double> resolution = resolution_of_elements(judge);
    if (!resolution) continue;
    const Format format = site.arithmetic.format_of_result(right.dtype());
    const bool coarse = judge.tests_residual();
    // A float32 result is near enough to the right one to stand for it, and may lie on a device.
    const auto gain =
        criterion.fixed
            ? std::nullopt
            : Ensemble(right.tensor()).gain_shown(judge, coarse ? actual[i].tensor().dense() : right.tensor());
    // A gain of less than half a unit in the last place may be rounded away.
    if (gain && *resolution > 0)
      resolution = coarse ? std::min(*resolution, std::max(*gain, roundoff_of(format) / 2))
                          : std::clamp(*gain, *resolution, 2 * *resolution);
    all = {std::max<std::optional<double>>(all.resolution, std::min(*resolution + criterion.budget.fitted, 1.0)),
           all.by_slope && gain};
  }
  return all;
}

}  // namespace nodediff
