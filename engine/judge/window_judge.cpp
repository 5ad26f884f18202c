#include "engine/judge/window_judge.h"

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"

namespace nodediff {
namespace {

/// The largest of 16 draws is rarely over twice the largest of 3, so the rest will not acquit an output this far out.
constexpr double kHopeless = 4;

bool is_numeric(const Value& value) {
  return is_real(value.dtype()) || is_integer(value.dtype()) || value.dtype() == DType::Bool;
}

/// A sequence's tensors, end to end.
Tensor flattened(const Value& value) {
  if (value.is_tensor()) return value.tensor();
  std::vector<double> all;
  for (const Tensor& item : value.items()) std::ranges::copy(item.to_reals(), std::back_inserter(all));
  return Tensor::of_reals(DType::Float64, {std::ssize(all)}, all);
}

}  // namespace

void WindowJudge::Spread::add(const Value& shadow, const Value& right, bool after_choice) {
  if (!is_numeric(right) || compare_form(right, shadow).fault) return;
  const Tensor latest = deviation(flattened(shadow), flattened(right));
  // Behind a choice, a few elements move by a whole step. A median would not see them.
  typical = std::max(typical, after_choice ? rms(latest) : nodediff::typical(latest));
  if (deviations) raise_to(latest, deviations);
  deviations = latest;
}

WindowJudge::WindowJudge(const Scene& scene, std::vector<NodeId> nodes, std::vector<ValueId> outputs,
                         Conditions conditions)
    : scene_(scene),
      nodes_(std::move(nodes)),
      edges_(std::move(outputs)),
      conditions_(std::move(conditions)),
      expected_(scene.reference.get(edges_)),
      outputs_(edges_.size()) {
  find_choices();
}

bool WindowJudge::is_inside(NodeId node) const { return std::ranges::binary_search(nodes_, node); }

void WindowJudge::find_choices() {
  std::unordered_set<ValueId> chosen;
  for (const NodeId id : nodes_) {
    const Node& node = scene_.graph.nodes[id];
    const auto is_half_edge = [&](ValueId edge) { return edge != kAbsent && is_half(scene_.reference.dtype(edge)); };
    holds_halves_ = holds_halves_ || std::ranges::any_of(node.outputs, is_half_edge);
    const auto is_real_edge = [&](ValueId edge) { return edge != kAbsent && is_real(scene_.reference.dtype(edge)); };
    const bool chooses = node.op.traits().step || scene_.is_step(id) ||
                         (scene_.structure.is_decider(id) && std::ranges::any_of(node.inputs, is_real_edge));
    if ((chooses && scene_.structure.role(id) == Structure::Role::Varying) ||
        std::ranges::any_of(node.inputs, [&](ValueId edge) { return edge != kAbsent && chosen.contains(edge); })) {
      chosen.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  for (std::size_t i = 0; i < edges_.size(); ++i) {
    Output& output = outputs_[i];
    output.step = step_behind(edges_[i]);
    output.after_choice =
        chosen.contains(output.step != kAbsent ? scene_.graph.nodes[output.step].inputs[0] : edges_[i]);
  }
}

NodeId WindowJudge::step_behind(ValueId edge) const {
  NodeId producer = scene_.graph.edges[edge].producer;
  if (!is_inside(producer)) return kAbsent;
  const Node& node = scene_.graph.nodes[producer];
  if (node.op.traits().dequantize) {
    if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](ValueId input) { return input == kAbsent || scene_.structure.is_fixed(input); }))
      return kAbsent;
    producer = scene_.graph.edges[node.inputs[0]].producer;
  }
  return is_inside(producer) && scene_.is_step(producer) ? producer : kAbsent;
}

Criterion WindowJudge::base_criterion(std::size_t output) const {
  Criterion criterion;
  const NodeId producer = scene_.graph.edges[edges_[output]].producer;
  if (producer != kAbsent)
    criterion.least = scene_.settings.tolerances.of(scene_.graph.nodes[producer]).value_or(Tolerance{});
  return criterion;
}

Criterion WindowJudge::screen(std::size_t output) const {
  Criterion criterion = base_criterion(output);
  const Value& expected = expected_[output];
  if (is_real(expected.dtype()) && outputs_[output].step == kAbsent) {
    criterion.budget = {.relative = 1, .floor = kSigmas * typical(flattened(expected))};
  }
  return criterion;
}

bool WindowJudge::interval(std::size_t output, Budget& budget) const {
  const Output& state = outputs_[output];
  const Oracle& oracle = scene_.reference.oracle;
  const Node& step = scene_.graph.nodes[state.step];
  const Node& producer = scene_.graph.nodes[scene_.graph.edges[edges_[output]].producer];
  const ValueId stepped = &producer == &step ? edges_[output] : producer.inputs[0];
  Rounding rounding;
  if (state.before_step.deviations)
    rounding.margin = margin_of(state.before_step.deviations, state.before_step.typical);
  const auto bounded = oracle.evaluate(step, scene_.reference.get(step.inputs), rounding);
  if (!bounded) return false;
  const Budget& bounds = bounded->budgets[std::ranges::find(step.outputs, stepped) - step.outputs.begin()];
  if (!bounds.low) return false;
  if (&producer == &step) {
    budget = {.low = bounds.low, .high = bounds.high};
    return true;
  }
  Values inputs = scene_.reference.get(producer.inputs);
  std::vector<std::vector<double>> ends;
  for (const Tensor& end : {bounds.low, bounds.high}) {
    inputs[0] = end;
    const auto mapped = oracle.evaluate(producer, inputs, {.values_only = true});
    if (!mapped) return false;
    ends.push_back(mapped->values[0].tensor().to_reals());
  }
  // A negative scale swaps the ends.
  for (std::size_t i = 0; i < ends[0].size(); ++i) {
    if (ends[0][i] > ends[1][i]) std::swap(ends[0][i], ends[1][i]);
  }
  const Tensor& like = expected_[output].tensor();
  budget = {.relative = 1,
            .low = Tensor::of_reals(like.dtype(), like.shape(), ends[0]),
            .high = Tensor::of_reals(like.dtype(), like.shape(), ends[1])};
  return true;
}

Criterion WindowJudge::allowance(std::size_t output) const {
  const Output& state = outputs_[output];
  Criterion criterion = base_criterion(output);
  if (state.step != kAbsent && interval(output, criterion.budget)) return criterion;
  const NodeId producer = scene_.graph.edges[edges_[output]].producer;
  const bool real = is_real(expected_[output].dtype());
  // The least scale there is, which leaves one ulp. Where no shadow moved at all, the nodes are exact.
  if (real && state.own.typical > 0) criterion.budget.floor = std::numeric_limits<double>::denorm_min();
  if (!real && producer != kAbsent && scene_.graph.nodes[producer].op.traits().step) {
    // A step on integer operands, whose own slack comes on top of what they may differ by.
    const Node& node = scene_.graph.nodes[producer];
    const auto alone = scene_.reference.oracle.evaluate(node, scene_.reference.get(node.inputs), {});
    if (alone)
      criterion.budget = alone->budgets[std::ranges::find(node.outputs, edges_[output]) - node.outputs.begin()];
  }
  criterion.deviations = state.own.deviations;
  criterion.typical_deviation = state.own.typical;
  criterion.discrete = !real && producer != kAbsent && scene_.structure.is_decider(producer);
  return criterion;
}

void WindowJudge::add_shadow(const std::vector<std::size_t>& outputs, int index) {
  std::vector<ValueId> wanted;
  for (const std::size_t i : outputs) {
    wanted.push_back(edges_[i]);
    if (outputs_[i].step != kAbsent) wanted.push_back(scene_.graph.nodes[outputs_[i].step].inputs[0]);
  }
  const auto values =
      run_shadow(scene_, conditions_, nodes_, wanted, index, narrowing_of(conditions_.arithmetic, index));
  for (const std::size_t i : outputs) {
    Output& output = outputs_[i];
    if (const auto found = values.find(edges_[i]); found != values.end()) {
      output.reshaped = output.reshaped || compare_form(expected_[i], found->second).fault;
      output.own.add(found->second, expected_[i], output.after_choice);
      if (index == 0 && holds_halves_) output.first_shadow = found->second;
    }
    const ValueId before = output.step != kAbsent ? scene_.graph.nodes[output.step].inputs[0] : kAbsent;
    if (const auto found = values.find(before); found != values.end())
      output.before_step.add(found->second, scene_.reference.get(before), output.after_choice);
    output.shadows = index + 1;
    output.judge = std::make_shared<Judge>(expected_[i], allowance(i));
  }
}

Judgement WindowJudge::judge(const Values& actual, Effort effort) {
  const int shadows = effort == Effort::Brief ? kFewShadows : kAllShadows;
  const std::scoped_lock lock(mutex_);
  std::vector<Comparison> comparisons(edges_.size());
  std::vector<std::shared_ptr<const Judge>> judges(edges_.size());
  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < edges_.size(); ++i) {
    if (identical(expected_[i], actual[i])) continue;
    judges[i] = std::make_shared<Judge>(expected_[i], screen(i));
    comparisons[i] = judges[i]->compare(actual[i]);
    if (!comparisons[i].passed()) open.push_back(i);
  }

  Judgement verdict;
  for (int index = 0; index < shadows && !open.empty(); ++index) {
    // Only a choice can change a shape, and nothing can change a type.
    const auto is_lost = [&](std::size_t i) {
      if (comparisons[i].fault == FindingKind::Type) return true;
      if (comparisons[i].fault == FindingKind::Shape) return index > 0 && !outputs_[i].after_choice;
      return effort == Effort::Hurried && index >= kFewShadows && comparisons[i].score > kHopeless;
    };
    if (std::ranges::any_of(open, is_lost)) {
      std::erase_if(open, [&](std::size_t i) { return !is_lost(i); });
      break;
    }
    std::vector<std::size_t> behind;
    std::ranges::copy_if(open, std::back_inserter(behind), [&](std::size_t i) { return outputs_[i].shadows <= index; });
    if (!behind.empty()) add_shadow(behind, index);
    std::erase_if(open, [&](std::size_t i) {
      judges[i] = outputs_[i].judge;
      comparisons[i] = judges[i]->compare(actual[i]);
      if (comparisons[i].fault == FindingKind::Shape && outputs_[i].reshaped) {
        comparisons[i] = {};
        verdict.unsettled_shape = true;
      }
      const Value& wide = outputs_[i].first_shadow;
      if (comparisons[i].passed() && wide.is_tensor() && is_numeric(wide) && !compare_form(wide, actual[i]).fault &&
          !compare_form(wide, expected_[i]).fault) {
        const Tensor given = actual[i].tensor().dense();
        const Tensor to_shadow = deviation(given, convert(wide.tensor(), given.dtype()));
        const Tensor to_reference = deviation(given, expected_[i].tensor());
        verdict.carried_wider = verdict.carried_wider || rms(to_shadow) < rms(to_reference) / 2 ||
                                (has_nonfinite(to_reference) && !has_nonfinite(to_shadow));
      }
      return comparisons[i].passed();
    });
  }
  if (!open.empty()) return {comparisons[open[0]], edges_[open[0]], actual[open[0]], judges[open[0]]};
  for (const Comparison& comparison : comparisons) verdict.comparison.merge(comparison);
  return verdict;
}

}  // namespace nodediff
