#include "engine/judge/shadow_judge.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "engine/arithmetic/emulate.h"
#include "engine/arithmetic/masks.h"
#include "engine/arithmetic/printing.h"
#include "engine/evaluate/chunks.h"
#include "engine/ir/statistics.h"
#include "engine/judge/binades.h"
#include "engine/judge/resolution.h"

namespace nodediff {
namespace {

using Kind = ShadowOptions::Kind;

/// The largest of 16 draws is rarely over twice the largest of 3, so the rest will not pass an output this far out.
constexpr double kHopeless = 4;
/// The errors of flipped codes gather in a few rows, which it takes several draws to show. One draw allows about twice
/// what four do, so it passes only errors that score less than half.
constexpr double kClearPass = 0.5;
/// Four of the first so many shadows flip at random.
constexpr int kTellingShadows = 6;

/// One draw spares a right element so far that it scores s about once in 8 s times. After fewer draws, this score is as
/// rare as `kHopeless`.
double hopeless_after(int draws) {
  return std::pow(kSigmas * kHopeless, static_cast<double>(kFewShadows) / std::min(draws, kFewShadows)) / kSigmas;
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
  return value && is_numeric(right.dtype()) && !compare_form(right, value).fault;
}

double largest_finite(const Tensor& tensor) {
  double largest = 0;
  for_elements(
      [&](std::int64_t, double value) { largest = std::max(largest, std::isinf(value) ? 0 : std::fabs(value)); },
      tensor);
  return largest;
}

/// Whether a result lies much nearer to one whose halves stayed in float32 than to the reference's.
bool is_carried_wider(const Value& actual, const Value& expected, const Value& centre) {
  if (!is_real_tensor(actual) || !is_like(actual, expected)) return false;
  const Tensor given = actual.tensor().dense();
  const Tensor to_centre = deviation(given, centre.tensor());
  const Tensor to_reference = deviation(given, expected.tensor());
  return rms(to_centre) < rms(to_reference) / 2 || (has_nonfinite(to_reference) && !has_nonfinite(to_centre));
}

}  // namespace

void ShadowJudge::Spread::add(const Value& shadow, const Value& right, bool after_choice,
                              const ShadowOptions& options) {
  if (!is_like(shadow, right)) return;
  const Tensor wanted = flattened(right);
  Tensor latest = deviation(flattened(shadow), wanted);
  typical = std::max(typical, typical_movement(latest, wanted, after_choice));
  if (!after_choice && is_real(wanted.dtype())) raise_to_like_values(latest, wanted);
  // An error that is only tolerated may lead to any number, but not to an infinity.
  if (options.kind == Kind::Drawn && options.approximates && has_nonfinite(latest)) {
    const double most = highest_of(latest.dtype()) / kSigmas / 2;
    latest = mapped(
        latest, [&](double size, double value) { return std::isfinite(value) ? std::min(size, most) : size; }, latest,
        wanted);
  }
  if (deviations) raise_to(latest, deviations);
  deviations = latest;
}

ShadowJudge::ShadowJudge(const Context& context, std::vector<NodeId> nodes, std::span<const ValueId> outputs,
                         Conditions conditions)
    : context_(context), nodes_(std::move(nodes)), conditions_(std::move(conditions)) {
  const Values expected = context_.reference.get(outputs);
  const auto is_half_edge = [&](ValueId edge) { return is_half(context_.reference.dtype(edge)); };
  const auto is_real_edge = [&](ValueId edge) { return is_real(context_.reference.dtype(edge)); };
  std::unordered_set<ValueId> chosen;
  const auto is_chosen = [&](ValueId edge) { return edge != kAbsent && chosen.contains(edge); };
  for (const NodeId id : nodes_) {
    const Node& node = context_.graph.nodes[id];
    const bool chooses = (node.op.traits().discretises && !conditions_.converted) ||
                         is_discretiser(context_, conditions_, id) ||
                         (context_.structure.is_decider(id) && std::ranges::any_of(node.inputs, is_real_edge));
    if ((chooses && context_.structure.role(id) == Structure::Role::Varying) ||
        std::ranges::any_of(node.inputs, is_chosen))
      chosen.insert(node.outputs.begin(), node.outputs.end());
    holds_halves_ = holds_halves_ || std::ranges::any_of(node.outputs, is_half_edge);
    NodeArithmetic arithmetic = conditions_.of(id);
    arithmetic.gain = 1;
    coarse_ = coarse_ || arithmetic != NodeArithmetic() || own_tolerance(context_, node);
  }
  coarse_ = coarse_ || holds_halves_ || conditions_.converted;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Output& output = outputs_.emplace_back(
        Output{.edge = outputs[i], .expected = expected[i], .discretiser = discretiser_behind(outputs[i])});
    if (output.discretiser != kAbsent) output.unrounded = context_.graph.nodes[output.discretiser].inputs[0];
    output.after_choice = is_chosen(output.discretiser != kAbsent ? output.unrounded : output.edge);
  }
}

NodeId ShadowJudge::discretiser_behind(ValueId edge) const {
  const Structure& structure = context_.structure;
  if (!structure.is_made_by(nodes_, edge)) return kAbsent;
  if (const Node& node = *structure.producer(edge); node.op.traits().dequantize) {
    edge = node.inputs[0];
    const auto is_fixed = [&](ValueId input) { return structure.is_fixed(input); };
    if (!structure.is_made_by(nodes_, edge) || !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_fixed))
      return kAbsent;
  }
  const NodeId producer = context_.graph.edges[edge].producer;
  return is_discretiser(context_, conditions_, producer) ? producer : kAbsent;
}

Criterion ShadowJudge::base_criterion(const Output& output) const {
  const Node* producer = context_.structure.producer(output.edge);
  const Tolerance own =
      producer != nullptr ? context_.settings.tolerances.of(*producer).value_or(Tolerance()) : Tolerance();
  const Tolerance printed = output.printed.value_or(Tolerance());
  return {.least = {own.atol + printed.atol, own.rtol + printed.rtol}};
}

/// What any window is allowed before a shadow has run.
Criterion ShadowJudge::before_shadows(const Output& output) const {
  Criterion criterion = base_criterion(output);
  if (is_real(output.expected.dtype()) && output.discretiser == kAbsent)
    criterion.budget = {.relative = 1, .floor = kSigmas * output.typical};
  return criterion;
}

bool ShadowJudge::interval(const Output& output, Criterion& criterion) const {
  const Oracle& oracle = context_.reference.oracle;
  const Node& node = context_.graph.nodes[output.discretiser];
  const Site site = site_of(context_.graph.edges[output.edge].producer);
  const ValueId codes = site.id == output.discretiser ? output.edge : site.node().inputs[0];
  const Spread& spread = output.before_rounding;
  const Values operands = context_.reference.get(node.inputs);
  const Tensor margin = widened_margin(site_of(output.discretiser), operands,
                                       spread.deviations ? margin_of(spread.deviations, spread.typical) : Tensor());
  const auto bounded =
      oracle.evaluate(node, operands, {.arithmetic = conditions_.of(output.discretiser), .margin = margin});
  if (!bounded) return false;
  const Budget& bounds = bounded->budgets[std::ranges::find(node.outputs, codes) - node.outputs.begin()];
  if (!bounds.low) return false;
  if (site.id == output.discretiser) {
    criterion.budget = {.low = bounds.low, .high = bounds.high};
    return true;
  }
  Values inputs = context_.reference.get(site.node().inputs);
  std::vector<Tensor> ends;
  for (const Tensor& end : {bounds.low, bounds.high}) {
    inputs[0] = end;
    const auto dequantised = oracle.evaluate(site.node(), inputs, {.values_only = true});
    if (!dequantised) return false;
    ends.push_back(dequantised->values[0].tensor());
  }
  const Tensor& like = output.expected.tensor();
  // A negative scale swaps the ends.
  criterion.budget = {.relative = 1,
                      .low = mapped(like, std::ranges::min, ends[0], ends[1]),
                      .high = mapped(like, std::ranges::max, ends[1], ends[0])};
  // An interval of codes holds no shadow's noise, so this adds what the dequantiser behind it may err by.
  criterion.reach = reach_of(site, {inputs, like, criterion.budget});
  // The scale and the product may each be truncated, by up to two units.
  if (site.arithmetic.format != Format::None)
    criterion.budget.relative += 4 * roundoff_of(site.arithmetic.format) / (kSigmas * unit_of(like.dtype()));
  return true;
}

void ShadowJudge::update_judge(Output& output) const {
  const Value& right = output.expected;
  const double loudest = output.after_choice && output.ensemble ? output.ensemble->largest_rms() : INFINITY;
  output.drowned = loudest < INFINITY && is_real_tensor(right) && loudest > rms(right.tensor()) &&
                   mask_level(right.tensor()) == INFINITY;
  Criterion criterion = base_criterion(output);
  if (output.ensemble) criterion.ensemble = std::make_shared<Ensemble>(*output.ensemble);
  if (output.discretiser == kAbsent || !interval(output, criterion)) {
    criterion.deviations = output.own.deviations;
    criterion.typical_deviation = output.own.typical;
    // A flip that no shadow made may then exchange any element for another. The errors as a whole still tell.
    if (output.drowned)
      criterion.typical_deviation =
          std::max(output.own.typical, 2 * largest_finite(output.expected.tensor()) / kSigmas);
    if (is_real(output.expected.dtype())) {
      // The least scale there is, which leaves one ulp. Where no shadow moved at all, the nodes are exact.
      if (output.own.typical > 0 || (output.own.deviations && !is_all_zeros(output.own.deviations)))
        criterion.budget.floor = std::numeric_limits<double>::denorm_min();
    } else if (const Node* node = context_.structure.producer(output.edge)) {
      criterion.discrete = context_.structure.is_decider(context_.graph.edges[output.edge].producer);
      // A discretiser of integer operands has its own slack, on top of what they may differ by.
      if (node->op.traits().discretises) {
        if (const auto alone = context_.reference.oracle.evaluate(*node, context_.reference.get(node->inputs), {}))
          criterion.budget = alone->budgets[std::ranges::find(node->outputs, output.edge) - node->outputs.begin()];
      }
    }
  }
  const Value& centre = output.centre;
  output.judge = std::make_shared<Judge>(centre.is_tensor() ? convert(centre.tensor(), centre.dtype()) : centre,
                                         std::move(criterion));
}

Edges ShadowJudge::run(const Outputs& outputs, const ShadowOptions& options) const {
  std::vector<ValueId> wanted;
  for (const Output* output : outputs) wanted.insert(wanted.end(), {output->edge, output->unrounded});
  if (options.kind == Kind::Rounded && conditions_.fitted.empty())
    return edges_with(wanted, context_.reference.get(wanted));
  return run_shadow(context_, conditions_, nodes_, wanted, options);
}

void ShadowJudge::add(const Outputs& outputs, const ShadowOptions& options) {
  Edges values = run(outputs, options);
  for (Output* output : outputs) {
    if (const Value& value = values[output->edge]) {
      output->reshaped = output->reshaped || compare_form(output->expected, value).fault;
      if (options.flips) output->own.add(value, output->centre, output->after_choice, options);
      // Flipping all that is uncertain one way, node after node, gives errors as large as the values.
      const bool extreme = output->after_choice && options.direction != 0 && options.flips;
      if (output->ensemble && !extreme && is_like(value, output->centre)) output->ensemble->add(value.tensor().dense());
    }
    if (const Value& value = values[output->unrounded]; value && options.flips)
      output->before_rounding.add(value, context_.reference.get(output->unrounded), output->after_choice, options);
  }
}

/// Finds what is determined of these outputs. Making every rounding is one way to get them right, among many.
void ShadowJudge::begin(const Outputs& outputs) {
  Edges centres = coarse_ ? run(outputs, {Kind::Determined}) : Edges();
  const bool unrounded = conditions_.converted.value_or(Clipping::Rounded) != Clipping::Rounded;
  for (Output* output : outputs) {
    const bool continuous = is_real_tensor(output->expected) && output->discretiser == kAbsent;
    const Value& centre = centres[output->edge];
    output->centre = continuous && is_like(centre, output->expected) ? centre.dense() : output->expected;
    // The interval of a lone discretiser is exact, and an index or a truth value has no noise to speak of.
    if (output->expected.is_tensor() &&
        (output->discretiser != kAbsent ? output->after_choice : continuous && (coarse_ || output->after_choice)))
      output->ensemble.emplace(output->centre.tensor(),
                               output->after_choice || unrounded ? Ensemble::Errors::Sparse : Ensemble::Errors::Dense);
  }
  if (coarse_ && !unrounded) add(outputs, {Kind::Rounded});
}

void ShadowJudge::add_shadow(const Outputs& outputs, int index) {
  if (outputs.empty()) return;
  if (index == 0) begin(outputs);
  add(outputs, shadow_options(index));
  for (Output* output : outputs) {
    output->shadows = index + 1;
    update_judge(*output);
  }
}

/// Notes which of these a shadow gives another shape, if it keeps the sizes that follow from its flips.
void ShadowJudge::follow_sizes(const Outputs& outputs, int index) const {
  if (outputs.empty()) return;
  ShadowOptions options = shadow_options(index);
  options.resizes = true;
  Edges values = run(outputs, options);
  for (Output* output : outputs)
    output->reshaped = values[output->edge] && compare_form(output->expected, values[output->edge]).fault;
}

/// Where one output needs that, others mostly do, and they share one run.
void ShadowJudge::evaluate_biased() {
  Outputs due;
  for (Output& output : outputs_) {
    if (output.ensemble && !output.after_choice && !output.biased) due.push_back(&output);
  }
  Edges values = run(due, {Kind::Biased});
  for (Output* output : due) {
    const Value& biased = values[output->edge];
    output->biased = (is_like(biased, output->centre) ? biased : output->centre).tensor().dense();
  }
}

Comparison ShadowJudge::compare(Output& output, const Value& actual, double tolerance,
                                std::shared_ptr<const Judge>& judge) {
  judge = output.judge;
  const bool dense = output.ensemble && !output.after_choice && !compare_form(output.expected, actual).fault;
  if (dense && tolerance < INFINITY) {
    Criterion criterion = judge->criterion();
    criterion.level = std::min(1.0, tolerance * output.ensemble->level_of(*judge, actual.tensor().dense()));
    judge = std::make_shared<Judge>(judge->expected(), std::move(criterion));
  }
  Comparison comparison = judge->compare(actual);
  if (!dense || !comparison.departure || output.ensemble->has_biased()) return comparison;
  if (!output.biased) evaluate_biased();
  output.ensemble->set_biased(output.biased);
  update_judge(output);
  return compare(output, actual, tolerance, judge);
}

double ShadowJudge::error_of(const Output& output, const Value& actual, const Comparison& comparison) {
  const bool is_measured = is_real_tensor(actual) && is_like(actual, output.expected) &&
                           !has_nonfinite(actual.tensor().dense()) && !has_nonfinite(output.expected.tensor());
  return is_measured && output.typical > 0 ? comparison.max_abs / output.typical : INFINITY;
}

Judgement ShadowJudge::judge(const Values& actual, Effort effort, double tolerance) {
  const int shadows = effort == Effort::Brief ? kFewShadows : kAllShadows + kExtraShadows;
  Judgement verdict;
  std::vector<Comparison> comparisons(outputs_.size());
  std::vector<std::shared_ptr<const Judge>> judges(outputs_.size());
  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (!actual[i] || identical(outputs_[i].expected, actual[i])) continue;
    if (conditions_.printed) outputs_[i].printed = last_printed_place(actual[i]);
    if (outputs_[i].printed) verdict.benign_reason = printed_to(*outputs_[i].printed);
    if (is_real(outputs_[i].expected.dtype())) outputs_[i].typical = typical_unmasked(flattened(outputs_[i].expected));
    judges[i] = std::make_shared<Judge>(outputs_[i].expected, before_shadows(outputs_[i]));
    comparisons[i] = judges[i]->compare(actual[i]);
    // A lone node is held to its own shadows, however little they allow.
    if (!comparisons[i].passed() || nodes_.size() == 1) open.push_back(i);
  }

  const auto is_close_call = [&](std::size_t i) {
    return comparisons[i].passed() && comparisons[i].overall > kClearPass && outputs_[i].after_choice &&
           !outputs_[i].drowned && outputs_[i].shadows < kTellingShadows;
  };
  const auto has_unsettled_shape = [&](std::size_t i) {
    if (comparisons[i].fault != FindingKind::Shape || !outputs_[i].reshaped) return false;
    comparisons[i] = {};
    return verdict.unsettled_shape = true;
  };
  const auto is_settled = [&](std::size_t i) {
    comparisons[i] = compare(outputs_[i], actual[i], tolerance, judges[i]);
    if (has_unsettled_shape(i)) return true;
    if (comparisons[i].passed() && holds_halves_ && !verdict.carried_wider)
      verdict.carried_wider = is_carried_wider(actual[i], outputs_[i].expected, judges[i]->expected());
    return comparisons[i].passed() && !is_close_call(i);
  };
  const auto those_open = [&](const auto& holds) {
    Outputs those;
    for (const std::size_t i : open) {
      if (holds(outputs_[i], comparisons[i])) those.push_back(&outputs_[i]);
    }
    return those;
  };
  for (int index = 0; index < shadows ? !open.empty() : std::ranges::any_of(open, is_close_call); ++index) {
    // Only a choice can change a shape, and nothing can change a type.
    const auto is_lost = [&](std::size_t i) {
      if (comparisons[i].passed()) return false;
      if (comparisons[i].fault == FindingKind::Type) return true;
      if (comparisons[i].fault == FindingKind::Shape) return index > 0 && !outputs_[i].after_choice;
      if (index >= kAllShadows && !comparisons[i].departure) return true;
      const bool chooses = outputs_[i].after_choice || outputs_[i].discretiser != kAbsent;
      return effort != Effort::Full && index >= (chooses ? kFewShadows : 1) &&
             comparisons[i].score > hopeless_after(index);
    };
    if (std::ranges::any_of(open, is_lost)) {
      std::ranges::stable_partition(open, is_lost);
      break;
    }
    const auto is_behind = [&](const Output& output, const Comparison&) { return output.shadows <= index; };
    if (effort != Effort::Explaining && context_.settings.is_stopped() && !those_open(is_behind).empty())
      throw Unsupported(kStoppedReason);
    follow_sizes(those_open([](const Output& output, const Comparison& comparison) {
                   return comparison.fault == FindingKind::Shape && output.after_choice && !output.reshaped;
                 }),
                 index);
    std::erase_if(open, has_unsettled_shape);
    add_shadow(those_open(is_behind), index);
    std::erase_if(open, is_settled);
  }
  if (!open.empty()) {
    const std::size_t wrong = open[0];
    return {.comparison = comparisons[wrong],
            .edge = outputs_[wrong].edge,
            .given = actual[wrong],
            .judge = judges[wrong],
            .open = open,
            .after_choice = outputs_[wrong].after_choice || outputs_[wrong].discretiser != kAbsent};
  }
  verdict.error = 0;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    verdict.comparison.merge(comparisons[i]);
    if (judges[i]) verdict.error = std::max(verdict.error, error_of(outputs_[i], actual[i], comparisons[i]));
    // One that is the reference's, bit for bit, needed no allowance.
    const DType dtype = outputs_[i].expected.dtype();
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
    Outputs due;
    for (std::size_t i = 0; i < actual.size(); ++i) {
      if (is_real_tensor(actual[i]) && outputs_[i].shadows == index &&
          (index == 0 || actual[i].tensor().size() < kSmall))
        due.push_back(&outputs_[i]);
    }
    add_shadow(due, index);
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (is_real_tensor(actual[i])) coarsest = std::max(coarsest, resolution_of_noise(*outputs_[i].judge));
  }
  return coarsest;
}

}  // namespace nodediff
