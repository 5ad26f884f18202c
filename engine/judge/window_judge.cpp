#include "engine/judge/window_judge.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/reference/algorithms.h"
#include "engine/reference/masks.h"
#include "engine/reference/printing.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// The largest of 16 draws is rarely over twice the largest of 3, so the rest will not acquit an output this far out.
constexpr double kHopeless = 4;
/// No legal algorithm errs this many times what the plain formula is allowed.
constexpr double kBeyondAlgorithms = 256;
/// The errors of tipped steps gather in a few rows, which it takes several draws to show. One draw allows about twice
/// what four do, so it acquits only errors that score less than half.
constexpr double kClearPass = 0.5;
/// Four of the first so many shadows tip at random.
constexpr int kTellingShadows = 6;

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

/// An interval of codes holds no shadow's noise, so this adds what the dequantiser behind it may err by.
void allow_for_dequantising(const Site& site, const Conditions& conditions, const Tensor& expected,
                            Criterion& criterion) {
  const auto& [scene, node, window] = site;
  // The scale and the product may each be truncated, by up to two units.
  if (const Narrowing narrowing = narrowing_of(conditions.arithmetic, 0); narrowing.results)
    criterion.budget.relative +=
        std::ldexp(4.0, -precision_of(narrowing.format)) / (kSigmas * unit_of(expected.dtype()));
  for (unsigned i = 0; i < legal_algorithms().size(); ++i) {
    const Algorithm& algorithm = legal_algorithms()[i];
    if ((conditions.algorithms >> i & 1U) == 0 || !algorithm.applies(site)) continue;
    const Tensor bounds = algorithm.reach(scene, node, scene.reference.get(node.inputs), expected).bounds;
    if (!bounds) continue;
    std::vector<double> deviations = bounds.to_reals();
    for (double& deviation : deviations) deviation /= kSigmas;
    criterion.deviations = Tensor::of_reals(bounds.dtype(), bounds.shape(), deviations);
  }
}

}  // namespace

void WindowJudge::Spread::add(const Value& shadow, const Value& right, bool after_choice) {
  if (!is_numeric(right) || compare_form(right, shadow).fault) return;
  const Tensor wanted = flattened(right);
  const Tensor latest = deviation(flattened(shadow), wanted);
  typical = std::max(typical, typical_movement(latest, wanted, after_choice));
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
  const Arithmetic& arithmetic = conditions_.arithmetic;
  const auto is_tolerated = [&](NodeId id) { return own_tolerance(scene_, scene_.graph.nodes[id]).has_value(); };
  coarse_ = holds_halves_ || arithmetic.tf32 || arithmetic.f16 || arithmetic.bf16 || arithmetic.flush ||
            arithmetic.gelu_tanh || arithmetic.int8_activations || conditions_.algorithms != 0 ||
            std::ranges::any_of(nodes_, is_tolerated);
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
  if (const auto& printed = outputs_[output].printed)
    criterion.least = {criterion.least.atol + printed->atol, criterion.least.rtol + printed->rtol};
  return criterion;
}

Criterion WindowJudge::screen(std::size_t output) const {
  Criterion criterion = base_criterion(output);
  const Value& expected = expected_[output];
  if (is_real(expected.dtype()) && outputs_[output].step == kAbsent) {
    criterion.budget = {.relative = 1, .floor = kSigmas * typical_unmasked(flattened(expected))};
    if (is_half(expected.dtype())) criterion.overall = rounds_to_nearest(Sharing::None);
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
  const Values operands = scene_.reference.get(step.inputs);
  rounding.margin = widened_margin({scene_, step, nodes_}, conditions_.algorithms, operands, rounding.margin);
  const auto bounded = oracle.evaluate(step, operands, rounding);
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
  if (state.ensemble) criterion.overall = state.ensemble->test();
  const NodeId producer = scene_.graph.edges[edges_[output]].producer;
  if (state.step != kAbsent && interval(output, criterion.budget)) {
    if (producer != state.step)
      allow_for_dequantising({scene_, scene_.graph.nodes[producer], nodes_}, conditions_, expected_[output].tensor(),
                             criterion);
    return criterion;
  }
  const bool real = is_real(expected_[output].dtype());
  // The least scale there is, which leaves one ulp. Where no shadow moved at all, the nodes are exact.
  const bool moved = state.own.typical > 0 || (state.own.deviations && !is_all_zeros(state.own.deviations));
  if (real && moved) criterion.budget.floor = std::numeric_limits<double>::denorm_min();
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

void WindowJudge::add_to_ensemble(std::size_t output, const Value& shadow, int index) {
  Output& state = outputs_[output];
  const Value& expected = expected_[output];
  // The interval of a lone step is exact, and an index or a truth value has no noise to speak of.
  const bool noisy =
      state.step != kAbsent ? state.after_choice : is_real(expected.dtype()) && (coarse_ || state.after_choice);
  if (!noisy || !expected.is_tensor() || !shadow.is_tensor() || shadow.tensor().shape() != expected.tensor().shape())
    return;
  const Recipe& recipe = recipe_of(index);
  // Tipping all that is uncertain one way, step after step, gives errors as large as the values.
  if (state.after_choice && recipe.direction != 0 && recipe.tips) return;
  const bool truncates =
      recipe.mode == Narrowing::Mode::Truncate && narrowing_of(conditions_.arithmetic, index).format != Narrow::None;
  if (!state.ensemble) state.ensemble.emplace(expected.tensor(), state.after_choice);
  state.ensemble->add(shadow.tensor(), truncates || !recipe.tips ? Ensemble::Kind::Leaning : Ensemble::Kind::Random);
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
      if (index < kAllShadows) output.own.add(found->second, expected_[i], output.after_choice);
      add_to_ensemble(i, found->second, index);
      if (index == 0 && holds_halves_) output.first_shadow = found->second;
    }
    const ValueId before = output.step != kAbsent ? scene_.graph.nodes[output.step].inputs[0] : kAbsent;
    if (const auto found = values.find(before); found != values.end() && index < kAllShadows)
      output.before_step.add(found->second, scene_.reference.get(before), output.after_choice);
    output.shadows = index + 1;
    output.judge = std::make_shared<Judge>(expected_[i], allowance(i));
  }
}

Judgement WindowJudge::judge(const Values& actual, Effort effort) {
  Values given = actual;
  for (std::size_t i = 0; i < given.size() && conditions_.arithmetic.f16; ++i) {
    if (given[i].is_tensor() && expected_[i].is_tensor())
      given[i] = with_masks_restored(expected_[i].tensor(), given[i].tensor().dense());
  }
  const std::scoped_lock lock(mutex_);
  Judgement plain = by_shadows(given, effort);
  if (plain.comparison.fault != FindingKind::Values || conditions_.strict) return plain;
  // The least error can tip a step, so there the score says nothing of its size.
  const Output& wrong = outputs_[std::ranges::find(edges_, plain.edge) - edges_.begin()];
  if (wrong.step == kAbsent && !wrong.after_choice && plain.comparison.score > kBeyondAlgorithms) return plain;
  return by_legal_algorithms(given, plain.edge, effort).value_or(std::move(plain));
}

std::optional<Judgement> WindowJudge::by_legal_algorithms(const Values& actual, ValueId wrong, Effort effort) {
  const auto untried_in = [&](std::span<const NodeId> nodes, Algorithm::Fused when) {
    unsigned untried = 0;
    for (unsigned i = 0; i < legal_algorithms().size(); ++i) {
      const Algorithm& algorithm = legal_algorithms()[i];
      const auto applies = [&](NodeId id) { return algorithm.applies({scene_, scene_.graph.nodes[id], nodes_}); };
      if (algorithm.fused == when && std::ranges::any_of(nodes, applies)) untried |= 1U << i;
    }
    return untried & ~conditions_.algorithms;
  };
  const std::vector<NodeId> suspects = scene_.structure.ancestors(nodes_, {&wrong, 1});
  Conditions wider = conditions_;
  for (const Algorithm::Fused when : {Algorithm::Fused::First, Algorithm::Fused::Last}) {
    wider.algorithms |= untried_in(nodes_, when);
    const unsigned suspected = untried_in(suspects, when);
    if (suspected == 0) continue;
    std::unique_ptr<WindowJudge>& lenient = lenient_[wider.algorithms];
    if (!lenient) lenient = std::make_unique<WindowJudge>(scene_, nodes_, edges_, wider);
    Judgement judgement = lenient->by_shadows(actual, std::min(effort, Effort::Hurried));
    if (!judgement.passed()) continue;
    judgement.excuse = judgement.note = remark(legal_algorithms()[std::countr_zero(suspected)].code);
    return judgement;
  }
  return {};
}

Judgement WindowJudge::by_shadows(const Values& actual, Effort effort) {
  const int shadows = effort == Effort::Brief ? kFewShadows : kAllShadows + kExtraShadows;
  Judgement verdict;
  std::vector<Comparison> comparisons(edges_.size());
  std::vector<std::shared_ptr<const Judge>> judges(edges_.size());
  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < edges_.size(); ++i) {
    if (identical(expected_[i], actual[i])) continue;
    if (conditions_.printed) outputs_[i].printed = last_printed_place(actual[i]);
    if (const auto& place = outputs_[i].printed)
      verdict.excuse = remark(Code::Printed,
                              {place->rtol > 0 ? text("{:g} of their size", place->rtol) : text("{:g}", place->atol)});
    judges[i] = std::make_shared<Judge>(expected_[i], screen(i));
    comparisons[i] = judges[i]->compare(actual[i]);
    if (!comparisons[i].passed()) open.push_back(i);
  }

  const auto is_close_call = [&](std::size_t i) {
    return comparisons[i].passed() && comparisons[i].overall > kClearPass && outputs_[i].after_choice &&
           outputs_[i].shadows < kTellingShadows;
  };
  for (int index = 0; index < shadows ? !open.empty() : std::ranges::any_of(open, is_close_call); ++index) {
    // Only a choice can change a shape, and nothing can change a type.
    const auto is_lost = [&](std::size_t i) {
      if (comparisons[i].passed()) return false;
      if (comparisons[i].fault == FindingKind::Type) return true;
      if (comparisons[i].fault == FindingKind::Shape) return index > 0 && !outputs_[i].after_choice;
      if (index >= kAllShadows && !comparisons[i].departure) return true;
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
      return comparisons[i].passed() && !is_close_call(i);
    });
  }
  if (!open.empty()) {
    const std::size_t wrong = open[0];
    return {comparisons[wrong], edges_[wrong], actual[wrong], judges[wrong], 0, false, resolution_of(*judges[wrong])};
  }
  for (std::size_t i = 0; i < edges_.size(); ++i) {
    verdict.comparison.merge(comparisons[i]);
    // One that is the reference's, bit for bit, needed no allowance.
    const DType dtype = expected_[i].dtype();
    const auto exact = is_real(dtype) ? std::optional(spacing_of(dtype, 1)) : std::nullopt;
    verdict.resolution = std::max(verdict.resolution, judges[i] ? resolution_of(*judges[i]) : exact);
  }
  return verdict;
}

}  // namespace nodediff
