#include "engine/judge/node_judge.h"

#include <algorithm>
#include <numeric>

#include "engine/diagnose/describe.h"
#include "engine/diagnose/precision.h"
#include "engine/ir/elements.h"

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

NodeJudge::NodeJudge(const Scene& scene, NodeId node, Values inputs, Expected expected, Conditions conditions)
    : scene_(scene),
      id_(node),
      node_(scene.graph.nodes[node]),
      inputs_(std::move(inputs)),
      expected_(std::move(expected)),
      conditions_(std::move(conditions)),
      tolerance_(scene.settings.tolerances.of(node_)),
      local_(scene.graph, scene.reference.oracle) {
  for (std::size_t i = 0; i < expected_.values.size(); ++i) {
    judges_.push_back(std::make_shared<Judge>(expected_.values[i],
                                              Criterion{expected_.budgets[i], conditions_.arithmetic, tolerance_}));
  }
}

Scene NodeJudge::local_scene() {
  std::call_once(filled_, [&] {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i]) local_.pin(node_.inputs[i], inputs_[i]);
    }
    for (std::size_t i = 0; i < node_.outputs.size(); ++i) {
      if (node_.outputs[i] != kAbsent) local_.pin(node_.outputs[i], expected_.values[i]);
    }
  });
  return {scene_.graph, scene_.structure, local_, scene_.settings};
}

bool NodeJudge::needs_shadows() const {
  const Arithmetic& arithmetic = conditions_.arithmetic;
  const bool narrow = arithmetic.f16 || arithmetic.bf16 || (arithmetic.tf32 && node_.op.traits().product);
  const bool uncertain =
      conditions_.recorded && std::ranges::any_of(inputs_, [](const Value& input) { return is_half(input.dtype()); });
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

NodeVerdict NodeJudge::judge(const Values& actual) {
  const bool random = scene_.structure.is_random(id_);
  const bool steps = node_.op.traits().step || (!inputs_.empty() && scene_.structure.is_step(id_, inputs_[0].dtype()));
  const Values ordered = in_reference_order(actual);
  NodeVerdict verdict;
  std::vector<std::size_t> failed;
  for (std::size_t i = 0; i < ordered.size(); ++i) {
    if (!ordered[i]) continue;
    const Comparison comparison =
        random ? compare_form(expected_.values[i], ordered[i]) : judges_[i]->compare(ordered[i]);
    if (!comparison.passed()) failed.push_back(i);
    if (!comparison.passed() && verdict.passed())
      verdict.outputs = {.comparison = verdict.outputs.comparison, .output = i, .judge = judges_[i]};
    verdict.outputs.comparison.merge(comparison);
    if (!comparison.passed() || random) continue;
    if (expected_.budgets[i].unordered_axis >= 0 && !identical(ordered[i], actual[i]))
      verdict.reason = "the order of its results is left open";
    // Shadows know that a step may fall either way, but not of other results that have several right values.
    if (comparison.ties > 0 && !steps && scene_.structure.is_used(node_.outputs[i])) verdict.beyond_budget = true;
    if (tolerance_ && comparison.max_abs > 0) {
      verdict.beyond_budget =
          verdict.beyond_budget ||
          !Judge(expected_.values[i], {expected_.budgets[i], conditions_.arithmetic}).compare(ordered[i]).passed();
    }
  }
  if (!failed.empty() && !random && !tolerance_ && needs_shadows()) {
    std::vector<ValueId> edges;
    Values values;
    for (const std::size_t i : failed) {
      edges.push_back(node_.outputs[i]);
      values.push_back(ordered[i]);
    }
    verdict.outputs = WindowJudge(local_scene(), {id_}, edges, conditions_).judge(values, kAllShadows);
    verdict.outputs.output = failed[verdict.outputs.output];
  }
  if (random) verdict.reason = "random, so only shape and type were checked";
  if (verdict.outputs.comparison.ties > 0)
    verdict.reason =
        steps ? "a value on a rounding tie fell the other way"
              : "the operator allows several results, as on a rounding tie, and this is another than the reference's";
  if (verdict.outputs.comparison.gain > 1)
    verdict.reason = "a long sum drifts no more than its order of summation explains";
  if (verdict.outputs.unsettled_shape) verdict.reason = "the shape of its result depends on rounding";
  return verdict;
}

Finding NodeJudge::describe(const NodeVerdict& verdict, const Values& actual) {
  const std::size_t output = verdict.outputs.output;
  const Value given = in_reference_order(actual)[output];
  const ValueId edge = node_.outputs[output];
  Finding finding =
      describe_failure(*verdict.outputs.judge, given, node_.op.traits().elementwise ? inputs_ : Values{},
                       [&] { return explain_precision(local_scene(), conditions_, {id_}, edge, given.tensor()); });
  finding.tensor = scene_.graph.edges[edge].name;
  return finding;
}

}  // namespace nodediff
