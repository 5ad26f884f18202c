#include "engine/judge/shadow_judge.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "engine/arithmetic/emulate.h"
#include "engine/arithmetic/masks.h"
#include "engine/arithmetic/printing.h"
#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/judge/resolution.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Kind = Recipe::Kind;

/// The largest of 16 draws is rarely over twice the largest of 3, so the rest will not acquit an output this far out.
constexpr double kHopeless = 4;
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

/// Whether it has the form of a right value, however wide it is stored.
bool is_like(const Value& value, const Value& right) {
  return value && is_numeric(right) && !compare_form(right, value).fault;
}

}  // namespace

void ShadowJudge::Spread::add(const Value& shadow, const Value& right, bool after_choice, const Recipe& recipe) {
  if (!is_like(shadow, right)) return;
  const Tensor wanted = flattened(right);
  const Tensor latest = deviation(flattened(shadow), wanted);
  typical = std::max(typical, typical_movement(latest, wanted, after_choice));
  // An error that is only tolerated may lead to any number, but not to an infinity.
  if (recipe.kind == Kind::Drawn && recipe.approximates && has_nonfinite(latest)) {
    std::vector<double> sizes = latest.to_reals();
    for (std::int64_t i = 0; i < latest.size(); ++i) {
      if (std::isfinite(real_at(wanted, i))) sizes[i] = std::min(sizes[i], highest_of(latest.dtype()) / kSigmas / 2);
    }
    write_reals(latest, 0, sizes);
  }
  if (deviations) raise_to(latest, deviations);
  deviations = latest;
}

ShadowJudge::ShadowJudge(const Context& context, std::vector<NodeId> nodes, std::vector<ValueId> outputs,
                         Conditions conditions)
    : context_(context),
      nodes_(std::move(nodes)),
      edges_(std::move(outputs)),
      conditions_(std::move(conditions)),
      expected_(context.reference.get(edges_)),
      outputs_(edges_.size()) {
  find_choices();
  const auto is_coarse = [&](NodeId id) {
    NodeArithmetic arithmetic = conditions_.of(id);
    arithmetic.gain = 1;
    return arithmetic != NodeArithmetic() || own_tolerance(context_, context_.graph.nodes[id]);
  };
  coarse_ = holds_halves_ || conditions_.converted || std::ranges::any_of(nodes_, is_coarse);
}

bool ShadowJudge::is_inside(NodeId node) const { return std::ranges::binary_search(nodes_, node); }

void ShadowJudge::find_choices() {
  std::unordered_set<ValueId> chosen;
  for (const NodeId id : nodes_) {
    const Node& node = context_.graph.nodes[id];
    const auto is_half_edge = [&](ValueId edge) { return edge != kAbsent && is_half(context_.reference.dtype(edge)); };
    holds_halves_ = holds_halves_ || std::ranges::any_of(node.outputs, is_half_edge);
    const auto is_real_edge = [&](ValueId edge) { return edge != kAbsent && is_real(context_.reference.dtype(edge)); };
    const bool chooses = (node.op.traits().step && !conditions_.converted) || is_step(context_, conditions_, id) ||
                         (context_.structure.is_decider(id) && std::ranges::any_of(node.inputs, is_real_edge));
    if ((chooses && context_.structure.role(id) == Structure::Role::Varying) ||
        std::ranges::any_of(node.inputs, [&](ValueId edge) { return edge != kAbsent && chosen.contains(edge); })) {
      chosen.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  for (std::size_t i = 0; i < edges_.size(); ++i) {
    if (edges_[i] == kAbsent) continue;
    Output& output = outputs_[i];
    output.step = step_behind(edges_[i]);
    output.after_choice =
        chosen.contains(output.step != kAbsent ? context_.graph.nodes[output.step].inputs[0] : edges_[i]);
  }
}

NodeId ShadowJudge::step_behind(ValueId edge) const {
  NodeId producer = context_.graph.edges[edge].producer;
  if (!is_inside(producer)) return kAbsent;
  const Node& node = context_.graph.nodes[producer];
  if (node.op.traits().dequantize) {
    if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](ValueId input) { return input == kAbsent || context_.structure.is_fixed(input); }))
      return kAbsent;
    producer = context_.graph.edges[node.inputs[0]].producer;
  }
  return is_inside(producer) && is_step(context_, conditions_, producer) ? producer : kAbsent;
}

Criterion ShadowJudge::base_criterion(std::size_t output) const {
  Criterion criterion;
  const NodeId producer = context_.graph.edges[edges_[output]].producer;
  if (producer != kAbsent)
    criterion.least = context_.settings.tolerances.of(context_.graph.nodes[producer]).value_or(Tolerance{});
  if (const auto& printed = outputs_[output].printed)
    criterion.least = {criterion.least.atol + printed->atol, criterion.least.rtol + printed->rtol};
  return criterion;
}

/// What any window is allowed before a shadow has run.
Criterion ShadowJudge::screen(std::size_t output) const {
  Criterion criterion = base_criterion(output);
  const Value& expected = expected_[output];
  if (is_real(expected.dtype()) && outputs_[output].step == kAbsent)
    criterion.budget = {.relative = 1, .floor = kSigmas * typical_unmasked(flattened(expected))};
  return criterion;
}

bool ShadowJudge::interval(std::size_t output, Criterion& criterion) const {
  Budget& budget = criterion.budget;
  const Output& state = outputs_[output];
  const Oracle& oracle = context_.reference.oracle;
  const Node& step = context_.graph.nodes[state.step];
  const Node& producer = context_.graph.nodes[context_.graph.edges[edges_[output]].producer];
  const ValueId stepped = &producer == &step ? edges_[output] : producer.inputs[0];
  Rounding rounding{.arithmetic = conditions_.of(state.step)};
  if (state.before_step.deviations)
    rounding.margin = margin_of(state.before_step.deviations, state.before_step.typical);
  const Values operands = context_.reference.get(step.inputs);
  rounding.margin = widened_margin(site_of(state.step), operands, rounding.margin);
  const auto bounded = oracle.evaluate(step, operands, rounding);
  if (!bounded) return false;
  const Budget& bounds = bounded->budgets[std::ranges::find(step.outputs, stepped) - step.outputs.begin()];
  if (!bounds.low) return false;
  if (&producer == &step) {
    budget = {.low = bounds.low, .high = bounds.high};
    return true;
  }
  Values inputs = context_.reference.get(producer.inputs);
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
  // An interval of codes holds no shadow's noise, so this adds what the dequantiser behind it may err by.
  const Site site = site_of(context_.graph.edges[edges_[output]].producer);
  criterion.reach = reach_of(site, {inputs, like, budget});
  // The scale and the product may each be truncated, by up to two units.
  if (site.arithmetic.format != Format::None)
    budget.relative += 4 * roundoff_of(site.arithmetic.format) / (kSigmas * unit_of(like.dtype()));
  return true;
}

void ShadowJudge::update_judge(std::size_t output) {
  Output& state = outputs_[output];
  Criterion criterion = base_criterion(output);
  if (state.ensemble) criterion.ensemble = std::make_shared<Ensemble>(*state.ensemble);
  const NodeId producer = context_.graph.edges[edges_[output]].producer;
  if (state.step == kAbsent || !interval(output, criterion)) {
    const bool real = is_real(expected_[output].dtype());
    // The least scale there is, which leaves one ulp. Where no shadow moved at all, the nodes are exact.
    const bool moved = state.own.typical > 0 || (state.own.deviations && !is_all_zeros(state.own.deviations));
    if (real && moved) criterion.budget.floor = std::numeric_limits<double>::denorm_min();
    if (!real && producer != kAbsent && context_.graph.nodes[producer].op.traits().step) {
      // A step on integer operands, whose own slack comes on top of what they may differ by.
      const Node& node = context_.graph.nodes[producer];
      const auto alone = context_.reference.oracle.evaluate(node, context_.reference.get(node.inputs), {});
      if (alone)
        criterion.budget = alone->budgets[std::ranges::find(node.outputs, edges_[output]) - node.outputs.begin()];
    }
    criterion.deviations = state.own.deviations;
    criterion.typical_deviation = state.own.typical;
    criterion.discrete = !real && producer != kAbsent && context_.structure.is_decider(producer);
  }
  const Value& centre = state.centre;
  state.judge = std::make_shared<Judge>(centre.is_tensor() ? convert(centre.tensor(), centre.dtype()) : centre,
                                        std::move(criterion));
}

Edges ShadowJudge::run(const std::vector<std::size_t>& outputs, const Recipe& recipe) const {
  std::vector<ValueId> wanted;
  for (const std::size_t i : outputs) {
    wanted.push_back(edges_[i]);
    if (outputs_[i].step != kAbsent) wanted.push_back(context_.graph.nodes[outputs_[i].step].inputs[0]);
  }
  if (recipe.kind != Kind::Rounded || !conditions_.fitted.empty())
    return run_shadow(context_, conditions_, nodes_, wanted, recipe);
  Edges values;
  for (const ValueId edge : wanted) values[edge] = context_.reference.get(edge);
  return values;
}

void ShadowJudge::add(const std::vector<std::size_t>& outputs, const Edges& values, const Recipe& recipe) {
  for (const std::size_t i : outputs) {
    Output& output = outputs_[i];
    if (const auto found = values.find(edges_[i]); found != values.end()) {
      output.reshaped = output.reshaped || compare_form(expected_[i], found->second).fault;
      if (recipe.tips) output.own.add(found->second, output.centre, output.after_choice, recipe);
      // Tipping all that is uncertain one way, step after step, gives errors as large as the values.
      const bool extreme = output.after_choice && recipe.direction != 0 && recipe.tips;
      if (output.ensemble && !extreme && is_like(found->second, output.centre))
        output.ensemble->add(found->second.tensor().dense());
    }
    const ValueId before = output.step != kAbsent ? context_.graph.nodes[output.step].inputs[0] : kAbsent;
    if (const auto found = values.find(before); found != values.end() && recipe.tips)
      output.before_step.add(found->second, context_.reference.get(before), output.after_choice, recipe);
  }
}

/// Finds what is determined of these outputs. Making every rounding is one way to get them right, among many.
void ShadowJudge::begin(const std::vector<std::size_t>& outputs) {
  const Edges centres = coarse_ ? run(outputs, {Kind::Determined}) : Edges();
  const bool unrounded = conditions_.converted.value_or(Clipping::Rounded) != Clipping::Rounded;
  for (const std::size_t i : outputs) {
    Output& output = outputs_[i];
    const bool continuous = is_real_tensor(expected_[i]) && output.step == kAbsent;
    const auto found = centres.find(edges_[i]);
    output.centre = continuous && found != centres.end() && is_like(found->second, expected_[i]) ? found->second.dense()
                                                                                                 : expected_[i];
    // The interval of a lone step is exact, and an index or a truth value has no noise to speak of.
    if (expected_[i].is_tensor() &&
        (output.step != kAbsent ? output.after_choice : continuous && (coarse_ || output.after_choice)))
      output.ensemble.emplace(output.centre.tensor(),
                              output.after_choice || unrounded ? Ensemble::Errors::Sparse : Ensemble::Errors::Dense);
  }
  if (coarse_ && !unrounded) add(outputs, run(outputs, {Kind::Rounded}), {Kind::Rounded});
}

void ShadowJudge::add_shadow(const std::vector<std::size_t>& outputs, int index) {
  if (index == 0) begin(outputs);
  add(outputs, run(outputs, shadow_recipe(index)), shadow_recipe(index));
  for (const std::size_t i : outputs) {
    outputs_[i].shadows = index + 1;
    update_judge(i);
  }
}

Comparison ShadowJudge::compare(std::size_t output, const Value& actual, double tolerance,
                                std::shared_ptr<const Judge>& judge) {
  Output& state = outputs_[output];
  judge = state.judge;
  const bool dense = state.ensemble && !state.after_choice && !compare_form(expected_[output], actual).fault;
  if (dense && tolerance < INFINITY) {
    Criterion criterion = judge->criterion();
    criterion.level = std::min(1.0, tolerance * state.ensemble->level_of(*judge, actual.tensor().dense()));
    judge = std::make_shared<Judge>(judge->expected(), std::move(criterion));
  }
  Comparison comparison = judge->compare(actual);
  if (!dense || !comparison.departure || state.ensemble->has_leaning()) return comparison;
  const Value leaning = run({output}, {Kind::Leaning})[edges_[output]];
  state.ensemble->set_leaning((is_like(leaning, state.centre) ? leaning : state.centre).tensor().dense());
  update_judge(output);
  return compare(output, actual, tolerance, judge);
}

Judgement ShadowJudge::judge(const Values& actual, Effort effort, double tolerance) {
  const int shadows = effort == Effort::Brief ? kFewShadows : kAllShadows + kExtraShadows;
  Judgement verdict;
  std::vector<Comparison> comparisons(edges_.size());
  std::vector<std::shared_ptr<const Judge>> judges(edges_.size());
  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < edges_.size(); ++i) {
    if (!actual[i] || identical(expected_[i], actual[i])) continue;
    if (conditions_.printed) outputs_[i].printed = last_printed_place(actual[i]);
    if (outputs_[i].printed) verdict.excuse = printed_to(*outputs_[i].printed);
    judges[i] = std::make_shared<Judge>(expected_[i], screen(i));
    comparisons[i] = judges[i]->compare(actual[i]);
    // A lone node is held to its own shadows, however little they allow.
    if (!comparisons[i].passed() || nodes_.size() == 1) open.push_back(i);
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
      return effort != Effort::Full && index >= kFewShadows && comparisons[i].score > kHopeless;
    };
    if (std::ranges::any_of(open, is_lost)) {
      std::ranges::stable_partition(open, is_lost);
      break;
    }
    std::vector<std::size_t> behind;
    std::ranges::copy_if(open, std::back_inserter(behind), [&](std::size_t i) { return outputs_[i].shadows <= index; });
    if (!behind.empty() && effort != Effort::Explaining && context_.settings.is_stopped())
      throw Unsupported(kStoppedReason);
    if (!behind.empty()) add_shadow(behind, index);
    std::erase_if(open, [&](std::size_t i) {
      comparisons[i] = compare(i, actual[i], tolerance, judges[i]);
      if (comparisons[i].fault == FindingKind::Shape && outputs_[i].reshaped) {
        comparisons[i] = {};
        verdict.unsettled_shape = true;
      }
      if (comparisons[i].passed() && holds_halves_ && is_real_tensor(actual[i]) && is_like(actual[i], expected_[i])) {
        const Tensor given = actual[i].tensor().dense();
        const Tensor to_centre = deviation(given, judges[i]->expected().tensor());
        const Tensor to_reference = deviation(given, expected_[i].tensor());
        verdict.carried_wider = verdict.carried_wider || rms(to_centre) < rms(to_reference) / 2 ||
                                (has_nonfinite(to_reference) && !has_nonfinite(to_centre));
      }
      return comparisons[i].passed() && !is_close_call(i);
    });
  }
  if (!open.empty()) {
    const std::size_t wrong = open[0];
    return {.comparison = comparisons[wrong],
            .edge = edges_[wrong],
            .given = actual[wrong],
            .judge = judges[wrong],
            .open = open,
            .after_choice = outputs_[wrong].after_choice || outputs_[wrong].step != kAbsent};
  }
  for (std::size_t i = 0; i < edges_.size(); ++i) {
    verdict.comparison.merge(comparisons[i]);
    // One that is the reference's, bit for bit, needed no allowance.
    const DType dtype = expected_[i].dtype();
    const auto exact = is_real(dtype) ? std::optional(spacing_of(dtype, 1)) : std::nullopt;
    verdict.resolution = std::max(verdict.resolution, judges[i] ? resolution_of_noise(*judges[i]) : exact);
  }
  return verdict;
}

std::optional<double> ShadowJudge::resolution(const Values& actual) {
  // In a small tensor, the errors of one shadow may cancel by chance.
  constexpr std::int64_t kSmall = 64;
  std::optional<double> coarsest;
  for (int index = 0; index < kFewShadows; ++index) {
    std::vector<std::size_t> due;
    for (std::size_t i = 0; i < actual.size(); ++i) {
      if (is_real_tensor(actual[i]) && outputs_[i].shadows == index &&
          (index == 0 || actual[i].tensor().size() < kSmall))
        due.push_back(i);
    }
    if (!due.empty()) add_shadow(due, index);
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (is_real_tensor(actual[i])) coarsest = std::max(coarsest, resolution_of_noise(*outputs_[i].judge));
  }
  return coarsest;
}

}  // namespace nodediff
