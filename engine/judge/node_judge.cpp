#include "engine/judge/node_judge.h"

#include <algorithm>
#include <numeric>

#include "engine/ir/elements.h"
#include "engine/ir/nan.h"
#include "engine/ir/ops/elementwise.h"
#include "engine/judge/overall.h"
#include "engine/judge/window_judge.h"
#include "engine/reference/algorithms.h"
#include "engine/reference/approximations.h"
#include "engine/reference/printing.h"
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
    Criterion criterion{expected_.budgets[i], conditions_.arithmetic, tolerance_};
    criterion.overall = overall_test(i);
    judges_.push_back(std::make_shared<Judge>(expected_.values[i], std::move(criterion)));
  }
}

Overall NodeJudge::overall_test(std::size_t output) const {
  const Budget& budget = expected_.budgets[output];
  const Arithmetic& arithmetic = conditions_.arithmetic;
  const DType dtype = expected_.values[output].dtype();
  if (tolerance_ || budget.composite || !budget.has_scale() || dtype == DType::Float64) return {};
  if (arithmetic.f16_accumulate && budget.terms) {
    return {[](const Judge& judge, const Tensor& actual) {
      const Criterion& criterion = judge.criterion();
      if (Judge(judge.expected(), {criterion.budget}).compare(actual).passed()) return Departure{};
      return errs_like_half_accumulator(judge.expected().tensor(), criterion.budget).test(judge, actual);
    }};
  }
  if (!is_half(dtype) || (arithmetic.bf16 && dtype != DType::BFloat16)) return {};
  if (rounds_once(scene_, node_)) return rounds_to_nearest(Sharing::None);
  // These hold constants that float32 has to spare, but that a kernel in a half type would round.
  if (arithmetic.f16 || arithmetic.bf16 || arithmetic.fast_math || arithmetic.gelu_tanh) return {};
  if (const auto* unary = node_.op.get_if<op::Unary>())
    return unary->kind <= op::Unary::Kind::Mish ? rounds_to_nearest(Sharing::None) : Overall{};
  const std::string_view name = node_.op.name();
  const bool by_rows = name == "Softmax" || name == "LayerNormalization" || name == "RmsNormalization";
  return by_rows ? rounds_to_nearest(Sharing::Rows) : Overall{};
}

bool NodeJudge::needs_shadows(const Values& actual) const {
  const Arithmetic& arithmetic = conditions_.arithmetic;
  const bool approximate =
      arithmetic.f16 || arithmetic.bf16 || arithmetic.flush || (arithmetic.tf32 && node_.op.traits().product) ||
      (arithmetic.fast_math && is_elementary(node_)) || (arithmetic.gelu_tanh && is_exact_gelu(scene_.graph, node_)) ||
      (arithmetic.int8_activations && has_only_weights_quantised(scene_, node_));
  const auto is_printed = [&](const Value& value) { return conditions_.printed && last_printed_place(value); };
  const auto is_uncertain = [&](ValueId input) {
    return input != kAbsent && (is_half(scene_.reference.dtype(input)) ||
                                (!scene_.graph.edges[input].constant && is_printed(scene_.reference.get(input))));
  };
  return approximate || std::ranges::any_of(expected_.budgets, &Budget::composite) ||
         (conditions_.recorded &&
          (std::ranges::any_of(node_.inputs, is_uncertain) || std::ranges::any_of(actual, is_printed)));
}

std::optional<Judgement> NodeJudge::by_misplaced_input(const Value& actual, unsigned algorithm) const {
  const Values inputs = scene_.reference.get(node_.inputs);
  const Tensor margin = widened_margin({scene_, node_, {&id_, 1}}, 1U << algorithm, inputs, {});
  const auto bounded = scene_.reference.oracle.evaluate(node_, inputs, {.margin = margin});
  if (!bounded) return {};
  Comparison comparison = Judge(expected_.values[0], {bounded->budgets[0]}).compare(actual);
  if (!comparison.passed()) return {};
  return Judgement{
      .comparison = comparison, .excuse = remark(legal_algorithms()[algorithm].code), .algorithms = 1U << algorithm};
}

/// Each that applies is tried alone, and then with those before it.
std::optional<Judgement> NodeJudge::by_legal_algorithm(const Value& actual) const {
  const Tensor& expected = expected_.values[0].tensor();
  std::vector<double> earlier_bounds(expected.size());
  unsigned earlier = 0;
  for (unsigned i = 0; i < legal_algorithms().size(); ++i) {
    const Algorithm& algorithm = legal_algorithms()[i];
    if (!algorithm.applies({scene_, node_, {&id_, 1}})) continue;
    if (!is_real(expected.dtype())) return by_misplaced_input(actual, i);
    const Reach reach = algorithm.reach(scene_, node_, scene_.reference.get(node_.inputs), expected);
    if (!reach.bounds) continue;
    const auto attempt = [&](const std::vector<double>& bounds, unsigned used) -> std::optional<Judgement> {
      Criterion criterion = judges_[0]->criterion();
      criterion.deviations = Tensor::of_reals(reach.bounds.dtype(), expected.shape(), bounds);
      if (reach.rms > 0 && !is_half(expected.dtype())) criterion.overall = is_featureless(reach.rms);
      const Judge judge(expected, std::move(criterion));
      const Comparison comparison = judge.compare(actual);
      if (!comparison.passed()) return {};
      return Judgement{.comparison = comparison,
                       .resolution = resolution_of(judge),
                       .excuse = remark(algorithm.code),
                       .algorithms = used};
    };
    std::vector<double> bounds = reach.bounds.to_reals();
    for (double& bound : bounds) bound /= kSigmas;
    if (auto passed = attempt(bounds, 1U << i)) return passed;
    for (std::size_t k = 0; k < bounds.size(); ++k) bounds[k] += earlier_bounds[k];
    if (auto passed = earlier != 0 ? attempt(bounds, earlier | 1U << i) : std::nullopt) return passed;
    // Two ways to transform a whole product exclude each other.
    if (reach.rms > 0) continue;
    earlier_bounds = std::move(bounds);
    earlier |= 1U << i;
  }
  return {};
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
    Comparison comparison = random ? compare_form(expected_.values[i], ordered[i]) : judges_[i]->compare(ordered[i]);
    const bool disputed = i == 0 && comparison.fault == FindingKind::Values && !comparison.departure &&
                          ordered[i].is_tensor() && (is_real(ordered[i].dtype()) || node_.op.traits().quantize) &&
                          !conditions_.strict && !tolerance_;
    if (auto legal = disputed ? by_legal_algorithm(ordered[i]) : std::nullopt) {
      judgement = std::move(*legal);
      continue;
    }
    if (!comparison.passed() && judgement.passed())
      judgement = {judgement.comparison, node_.outputs[i], ordered[i], judges_[i]};
    judgement.comparison.merge(comparison);
    if (!random) judgement.resolution = std::max(judgement.resolution, resolution_of(*judges_[i]));
    if (!comparison.passed()) {
      failed.push_back(node_.outputs[i]);
      failed_values.push_back(ordered[i]);
    }
    if (!comparison.passed() || random) continue;
    if (expected_.budgets[i].unordered_axis >= 0 && !identical(ordered[i], actual[i]))
      judgement.excuse = remark(Code::OpenOrder);
    // Shadows know that a step may fall either way, but not of other results that have several right values. An
    // integer that is further off than its own tie and its zero point's explain is one that was left open.
    const bool tipped = steps && !(is_integer(ordered[i].dtype()) && comparison.max_abs > 2);
    beyond_shadows =
        beyond_shadows || (comparison.ties > 0 && !tipped && scene_.structure.is_used(node_.outputs[i])) ||
        (tolerance_ && comparison.max_abs > 0 &&
         !Judge(expected_.values[i], {expected_.budgets[i], conditions_.arithmetic}).compare(ordered[i]).passed());
  }
  // No narrower arithmetic makes a store lean, but inputs that were rounded for the record can.
  const Arithmetic& arithmetic = conditions_.arithmetic;
  const bool leans =
      judgement.comparison.departure && !arithmetic.f16_accumulate && !arithmetic.flush && !conditions_.recorded;
  if (!failed.empty() && !random && !tolerance_ && !leans && needs_shadows(failed_values))
    judgement = WindowJudge(scene_, {id_}, failed, conditions_).judge(failed_values, Effort::Full);
  judgement.alone = true;
  // Fused with others, it may make yet something else of a NaN.
  const bool open_nan =
      !expected_.budgets.empty() && expected_.budgets[0].low && holds_nan(scene_.reference.get(node_.inputs));
  judgement.beyond_shadows = beyond_shadows || judgement.unsettled_shape || open_nan;
  if (random) judgement.excuse = remark(Code::Random);
  if (judgement.comparison.ties > 0 && judgement.algorithms == 0)
    judgement.excuse = remark(open_nan ? Code::OpenNan : steps ? Code::Tie : Code::OtherResult);
  if (judgement.comparison.gain > 1 && judgement.algorithms == 0) judgement.excuse = remark(Code::LongSum);
  if (judgement.unsettled_shape) judgement.excuse = remark(Code::UnsettledShape);
  return judgement;
}

}  // namespace nodediff
