#include "engine/judge/node_judge.h"

#include <algorithm>
#include <numeric>

#include "engine/ir/elements.h"
#include "engine/judge/window_judge.h"
#include "engine/support/remarks.h"

namespace nodediff {
namespace {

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

}  // namespace

NodeJudge::NodeJudge(const Scene& scene, NodeId node, Expected expected, Conditions conditions)
    : scene_(scene),
      id_(node),
      node_(scene.graph.nodes[node]),
      expected_(std::move(expected)),
      conditions_(std::move(conditions)),
      tolerance_(scene.settings.tolerances.of(node_)) {
  for (std::size_t i = 0; i < expected_.values.size(); ++i) {
    judges_.push_back(std::make_shared<Judge>(expected_.values[i],
                                              Criterion{expected_.budgets[i], conditions_.arithmetic, tolerance_}));
  }
}

bool NodeJudge::needs_shadows() const {
  const Arithmetic& arithmetic = conditions_.arithmetic;
  const bool narrow = arithmetic.f16 || arithmetic.bf16 || (arithmetic.tf32 && node_.op.traits().product);
  const bool uncertain = conditions_.recorded && std::ranges::any_of(node_.inputs, [&](ValueId input) {
                           return input != kAbsent && is_half(scene_.reference.dtype(input));
                         });
  return narrow || uncertain || std::ranges::any_of(expected_.budgets, &Budget::composite);
}

Values NodeJudge::in_reference_order(const Values& actual) const {
  const std::int64_t axis = expected_.budgets.empty() ? -1 : expected_.budgets[0].unordered_axis;
  if (axis < 0) return actual;
  // The last output that there is, such as TopK's indices, tells the elements apart best.
  std::size_t key = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (!actual[i]) continue;
    if (compare_form(expected_.values[i], actual[i]).fault || actual[i].tensor().size() == 0) return actual;
    key = i;
  }
  const std::vector<std::int64_t> from = sorting_order(actual[key].tensor(), axis);
  const std::vector<std::int64_t> to = sorting_order(expected_.values[key].tensor(), axis);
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

Judgement NodeJudge::judge(const Values& actual) const {
  const bool random = scene_.structure.is_random(id_);
  const bool steps = node_.op.traits().step || scene_.is_step(id_);
  const Values ordered = in_reference_order(actual);
  Judgement judgement;
  bool beyond_shadows = random || node_.op.traits().unordered;
  std::vector<ValueId> failed;
  Values failed_values;
  for (std::size_t i = 0; i < ordered.size(); ++i) {
    if (!ordered[i]) continue;
    const Comparison comparison =
        random ? compare_form(expected_.values[i], ordered[i]) : judges_[i]->compare(ordered[i]);
    if (!comparison.passed() && judgement.passed())
      judgement = {judgement.comparison, node_.outputs[i], ordered[i], judges_[i]};
    judgement.comparison.merge(comparison);
    if (!comparison.passed()) {
      failed.push_back(node_.outputs[i]);
      failed_values.push_back(ordered[i]);
    }
    if (!comparison.passed() || random) continue;
    if (expected_.budgets[i].unordered_axis >= 0 && !identical(ordered[i], actual[i]))
      judgement.excuse = remark(Code::OpenOrder);
    // Shadows know that a step may fall either way, but not of other results that have several right values.
    beyond_shadows =
        beyond_shadows || (comparison.ties > 0 && !steps && scene_.structure.is_used(node_.outputs[i])) ||
        (tolerance_ && comparison.max_abs > 0 &&
         !Judge(expected_.values[i], {expected_.budgets[i], conditions_.arithmetic}).compare(ordered[i]).passed());
  }
  if (!failed.empty() && !random && !tolerance_ && needs_shadows())
    judgement = WindowJudge(scene_, {id_}, failed, conditions_).judge(failed_values, Effort::Full);
  judgement.alone = true;
  judgement.beyond_shadows = beyond_shadows || judgement.unsettled_shape;
  if (random) judgement.excuse = remark(Code::Random);
  if (judgement.comparison.ties > 0) judgement.excuse = remark(steps ? Code::Tie : Code::OtherResult);
  if (judgement.comparison.gain > 1) judgement.excuse = remark(Code::LongSum);
  if (judgement.unsettled_shape) judgement.excuse = remark(Code::UnsettledShape);
  return judgement;
}

}  // namespace nodediff
