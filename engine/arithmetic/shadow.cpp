#include "engine/arithmetic/shadow.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "engine/arithmetic/emulate.h"
#include "engine/arithmetic/masks.h"
#include "engine/arithmetic/printing.h"
#include "engine/arithmetic/radius.h"
#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

using Kind = ShadowOptions::Kind;

/// How many of a tensor's sums are looked at, and by how much refining must raise a scale before that noise is added.
constexpr std::uint64_t kSumsSampled = 4;
constexpr double kTellingGain = 2;

/// A node that is no long sum rounds about this often.
constexpr std::int64_t kRoundingsOfNode = 16;

/// A folded factor is rounded about this often: a variance plus epsilon, its root, and a quotient.
constexpr int kRoundingsOfFold = 3;

/// Each element moved by this share of a tolerance, with a random sign.
Tensor moved_within(const Tensor& tensor, const Tolerance& tolerance, double share, std::uint64_t seed) {
  Tensor copy = wide_copy(tensor);
  add_noise(copy, {.relative = tolerance.rtol, .floor = tolerance.atol}, share, seed);
  return copy;
}

/// Whether a half that is carried wide differs from the reference's by its rounding, and not only by a shadow's noise.
bool keeps_more_digits(const Value& wide, const Value& right) {
  return is_real_tensor(wide) && is_half(right.dtype()) && wide.tensor().shape() == right.tensor().shape() &&
         relative_error(right.tensor(), wide.tensor()) > 0x1p-18;
}

bool is_other_size(const Value& size, const Value& right) {
  return size.is_tensor() && is_integer(size.dtype()) && size.tensor().to_integers() != right.tensor().to_integers();
}

class Shadow {
 public:
  Shadow(const Context& context, const Conditions& conditions, std::span<const NodeId> nodes,
         const ShadowOptions& options)
      : context_(context),
        conditions_(conditions),
        nodes_(nodes),
        options_(options),
        draws_(options.kind == Kind::Drawn),
        seed_(mix(context.settings.seed, options.index)) {}

  Values evaluate(NodeId id, Values inputs) {
    const Site site{context_, nodes_, id, conditions_.of(id)};
    const Node& node = site.node();
    const std::uint64_t seed = mix(seed_, id);
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = operand(site, i, inputs[i]);
    const bool biased = options_.kind == Kind::Biased;
    Rounding rounding{.carrier = options_.carrier,
                      .shadow = draws_ || biased,
                      .seed = seed,
                      .direction = options_.direction,
                      .gain = site.arithmetic.gain * (biased ? kSigmas : 1),
                      .approximates = options_.approximates,
                      // Some keep the reference's choice, and so a NaN that stands for any value.
                      .definite = options_.splits,
                      .stretch = stretch(),
                      .clipping = conditions_.converted,
                      .values_only = !draws_ && !biased};
    const bool discretises = rounding.rounds_half = is_discretiser(context_, conditions_, id);
    const bool decider = context_.structure.is_decider(id) && std::ranges::any_of(inputs, is_real_tensor);
    if (discretises && draws_)
      rounding.margin = widened_margin(site, inputs, margin_of_discretiser(node.inputs[0], inputs[0]));
    const Values unflipped = inputs;
    if (decider && draws_) {
      std::vector<Tensor> radii;
      for (std::size_t i = 0; i < inputs.size(); ++i) radii.push_back(margin(node.inputs[i], inputs[i]));
      flip(node, inputs, radii, options_.direction, seed);
    }
    const Result<Expected> result = emulate(site, inputs, rounding);

    const bool fixed = context_.structure.role(id) != Structure::Role::Varying;
    const bool behind_choice = std::ranges::any_of(node.inputs, [&](ValueId edge) { return chosen_.contains(edge); });
    const bool after_choice = behind_choice || ((discretises || decider) && !fixed);
    // Even among constants, since those may be folded without rounding them.
    const bool chooses_on_halves = (discretises || decider) && std::ranges::any_of(inputs, [](const Value& input) {
                                     return is_real_tensor(input) && is_half(input.tensor().declared());
                                   });
    const bool narrowed = (node.op.traits().product && site.arithmetic.format != Format::None) ||
                          std::ranges::any_of(node.inputs, [&](ValueId edge) { return narrowed_.contains(edge); });
    std::int64_t roundings = 0;
    for (const ValueId input : node.inputs) {
      if (const auto found = chosen_.find(input); found != chosen_.end())
        roundings = std::max(roundings, found->second);
    }
    Values outputs = result ? result->values : Values(node.outputs.size());
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId output = node.outputs[i];
      if (output == kAbsent) continue;
      if (fixed && narrowed) narrowed_.insert(output);
      if (after_choice) {
        const bool rounds = result && result->budgets[i].has_scale();
        chosen_[output] =
            discretises ? 0 : roundings + (rounds ? std::max(result->budgets[i].count, kRoundingsOfNode) : 0);
      }
      // A shadow that took another turn, so that shapes no longer fit, goes on from the reference.
      Value& value = outputs[i];
      const bool converts = node.op.traits().quantize || (conditions_.converted && node.op.traits().dequantize);
      if (options_.resizes && value &&
          ((node.op.traits().reads_shape && behind_choice && is_other_size(value, context_.reference.get(output))) ||
           (fixed && std::ranges::any_of(node.inputs, [&](ValueId edge) { return resized_.contains(edge); }))))
        resized_.insert(output);
      const bool parameter = fixed && !converts && !chooses_on_halves && !narrowed && !resized_.contains(output) &&
                             (discretises || !is_real_tensor(value) ||
                              (is_parameter(context_, output, value.tensor()) && !is_mere_number(output)));
      if (!value || parameter) {
        // Constants may be folded without rounding the halves between them.
        const Value right = context_.reference.get(output);
        if (discretises || !keeps_more_digits(value, right)) value = right;
      } else if (is_real_tensor(value)) {
        const Budget& budget = result->budgets[i];
        if (options_.thorough && conditions_.unseen) line_up_errors(value.tensor(), budget, seed);
        if (options_.thorough && !behind_choice && is_curved(node))
          value = within_range(context_.reference.oracle, node, context_.reference.get(node.inputs), unflipped,
                               value.tensor());
        if (i == 0 && rounding.shadow) value = with_errors(site, {inputs, value.tensor(), budget}, seed);
        const Format format = site.arithmetic.format_of_result(value.tensor().declared());
        if (format > Format::Float32 && !discretises && (!node.op.traits().moves || site.arithmetic.rounds_result))
          unstored_[output] = format;
      }
    }
    return outputs;
  }

  /// A result is rounded to its format only when it is read, since some readers may get it as it was computed.
  Value stored(ValueId edge, const Value& value, double stretch) const {
    const auto format = unstored_.find(edge);
    if (format == unstored_.end() || stretch == 0) return value;
    return rounded(value.tensor(), format->second, Direction::ToEven, stretch);
  }

  /// For roundings that are not determined. One grid serves the whole run, so that what is exact on it stays exact,
  /// and a small term vanishes beside a large one as it does in the candidate.
  double stretch(std::uint64_t other = 0) const {
    return draws_                           ? std::exp2(0.02 + 0.96 * uniform(mix(seed_, "grid"), other))
           : options_.kind == Kind::Rounded ? 1
                                            : 0;
  }

 private:
  Value operand(const Site& site, std::size_t input, Value value) const {
    const ValueId edge = site.node().inputs[input];
    const NodeArithmetic& arithmetic = site.arithmetic;
    const bool inside = site.is_inside(edge);
    const double grid = stretch(options_.splits ? mix(site.id, input) : 0);
    value = stored(edge, value, grid);
    if (!is_real_tensor(value)) return value;
    const OpTraits& traits = site.node().op.traits();
    // Such a number is the same in any format.
    const bool plain =
        is_parameter(context_, edge, value.tensor()) &&
        ((!traits.elementwise && !traits.product) || is_representable(value.tensor().dense(), Format::Float8E5M2));
    if (rounds_operand(site, input, value)) {
      const bool determined = (!inside && !arithmetic.undetermined) || plain;
      // Truncating has a bias, which is known even where its errors are not.
      const double chosen = determined || (grid == 0 && arithmetic.direction == Direction::TowardZero) ? 1 : grid;
      if (chosen != 0) value = rounded(value.tensor(), arithmetic.format, arithmetic.direction, chosen);
    }
    if (!draws_ || plain) return value;
    const auto redraw = [&](Format format, std::uint64_t draw) {
      value = rounded(value.tensor(), format, Direction::ToEven, stretch(mix(edge, draw)));
    };
    if (context_.structure.is_fixed(edge) && value.tensor().size() > 1 && !conditions_.strict && is_folded(site)) {
      for (int i = 0; i < (traits.product ? 1 : kRoundingsOfFold); ++i) redraw(site.result_format(), i + 1);
    }
    if (inside) return value;
    if (arithmetic.unrounded_inputs && is_rounded_for_the_record(context_, edge)) {
      if (const auto place = last_printed_place(value))
        return moved_within(value.tensor(), *place, 0.3, mix(seed_, ~edge));
      redraw(format_of(value.tensor().declared()), 0);
    } else if (conditions_.converted) {
      redraw(format_of(value.tensor().declared()), 0);
    }
    return value;
  }

  /// A small fixed tensor that holds no size or exponent, and sets nothing up. The later shadows give it its noise.
  bool is_mere_number(ValueId edge) const {
    const auto is_whole = [](double value) { return value == std::trunc(value); };
    const auto computes_with_it = [&](NodeId id) {
      const Node& reader = context_.graph.nodes[id];
      const OpTraits& traits = reader.op.traits();
      const bool is_data =
          std::ranges::count(reader.inputs, edge) == 1 && reader.inputs[0] == edge && reader.op_type != "Range";
      return !traits.quantize && !traits.dequantize &&
             (is_data || traits.elementwise || traits.product || reader.op_type == "Concat");
    };
    return options_.thorough && std::ranges::all_of(context_.graph.edges[edge].readers, computes_with_it) &&
           !std::ranges::all_of(context_.reference.get(edge).tensor().to_reals(), is_whole);
  }

  /// Those that the node's formulas make, that it has shown alone, and that the user has allowed in it.
  Tensor with_errors(const Site& site, const Evaluation& evaluation, std::uint64_t seed) const {
    Tensor value = evaluation.result;
    const Reach reach = reach_of(site, evaluation);
    const double on_noise = draws_ && !reach.sparse && reach.noise ? 1 : 0;
    const double on_bias = !reach.bias ? 0 : !draws_ ? 1 : options_.approximates ? 1.0 / 6 : 0;
    const double excess = draws_ ? site.arithmetic.excess : 0;
    if (on_noise + on_bias + excess > 0) {
      std::vector<double> sizes(value.size());
      for (std::int64_t i = 0; i < value.size() && on_noise + on_bias > 0; ++i)
        sizes[i] = (on_noise > 0 ? reach.noise(i) : 0) + (on_bias > 0 ? on_bias * reach.bias(i) : 0);
      value = wide_copy(value);
      add_noise(value, {.relative = excess, .scales = Tensor::of_reals(value.dtype(), value.shape(), sizes)}, 1,
                mix(seed, 6));
    }
    const auto tolerance = options_.approximates ? own_tolerance(context_, site.node()) : std::nullopt;
    return tolerance ? moved_within(value, *tolerance, draws_ ? 0.5 : 1, mix(seed, 5)) : value;
  }

  /// How far this shadow suggests that a candidate's value may be from the reference's.
  Tensor margin(ValueId edge, const Value& value) const {
    if (!is_real_tensor(value) || (!options_.flips && chosen_.contains(edge))) return {};
    const Tensor right = context_.reference.get(edge).tensor();
    if (right.shape() != value.tensor().shape() || right.bytes() == value.tensor().bytes()) return {};
    const Tensor deviations = deviation(value.tensor(), right);
    return margin_of(deviations, typical_movement(deviations, right, chosen_.contains(edge)));
  }

  /// Behind an earlier discretiser, a value's deviation is no longer rounding but whole steps, which flip later codes
  /// as they would in a candidate. A margin of 8 times that, at each in turn, would make the noise as large as the
  /// values. So a shadow that flips at random flips only what float32 arithmetic could since the last one, with its
  /// errors adding up as a random walk. The two that go one way bound the rest.
  Tensor margin_of_discretiser(ValueId edge, const Value& value) const {
    const auto has_format = [](const auto& entry) { return entry.second.format != Format::None; };
    const bool narrows = std::ranges::any_of(conditions_.fitted, has_format);
    const bool plain = is_real_tensor(value) && !is_half(value.tensor().declared()) && !narrows;
    if (!plain || options_.direction != 0 || !chosen_.contains(edge)) return margin(edge, value);
    const double usual = unit_of(DType::Float32) * std::sqrt(chosen_.at(edge) + kRoundingsOfNode);
    return margin_of(Tensor::zeros(DType::Float32, value.tensor().shape()), usual * typical_unmasked(value.tensor()));
  }

  /// Adds the noise of the worst case, where a few of the sums show that their refined scales have it.
  void line_up_errors(const Tensor& value, const Budget& budget, std::uint64_t seed) const {
    if (!budget.terms || budget.composite || value.size() == 0) return;
    double gain = 0;
    for (std::uint64_t i = 0; i < std::min<std::uint64_t>(value.size(), kSumsSampled); ++i) {
      const Sum sum = budget.sum_at(static_cast<std::int64_t>(mix(seed, i) % value.size()));
      const double usual =
          sum_scale(static_cast<double>(sum.terms.size()), total_of(sum.terms), squares_of(sum.terms), sum.bias);
      if (usual > 0) gain = std::max(gain, refined_scale(sum, value.declared()) / usual);
    }
    if (gain > kTellingGain) add_noise(value, budget, gain * unit_of(value.declared()), mix(seed, 4));
  }

  const Context& context_;
  const Conditions& conditions_;
  std::span<const NodeId> nodes_;
  const ShadowOptions& options_;
  bool draws_;
  std::uint64_t seed_;
  /// Edges whose values have yet to be rounded to this format.
  std::unordered_map<ValueId, Format> unstored_;
  /// Fixed edges behind a product of narrow operands, which are no exact parameters however small they are.
  std::unordered_set<ValueId> narrowed_;
  /// Fixed edges that follow from a shape which a flipped choice has changed.
  std::unordered_set<ValueId> resized_;
  /// Edges behind a choice, each with the most roundings on a path to it since the last discretiser.
  std::unordered_map<ValueId, std::int64_t> chosen_;
};

}  // namespace

ShadowOptions shadow_options(int index) {
  ShadowOptions options{.index = index};
  if (index == 1 || index == 2) options.direction = index == 1 ? 1 : -1;
  // For a fused kernel that does not overflow where its parts do.
  if (index == kFewShadows) options.carrier = DType::Float64;
  if (index >= kAllShadows) return {.index = index, .direction = index % 2 == 0 ? 1 : -1, .flips = false};
  options.thorough = index >= kFewShadows;
  options.approximates = !options.thorough || index % 3 == 2;
  options.splits = options.thorough && index % 2 == 0;
  return options;
}

bool is_discretiser(const Context& context, const Conditions& conditions, NodeId node) {
  const bool unrounded = conditions.converted.value_or(Clipping::Rounded) != Clipping::Rounded;
  const OpTraits& traits = context.graph.nodes[node].op.traits();
  if (conditions.converted && traits.cast && is_half(*traits.cast)) return false;
  // Rounding to a whole number is elementwise, and no part of a conversion.
  return context.is_discretiser(node) && !(unrounded && !traits.elementwise);
}

bool is_rounded_for_the_record(const Context& context, ValueId edge) {
  if (context.structure.is_fixed(edge)) return false;
  const bool computed = context.graph.edges[edge].producer != kAbsent;
  if (is_half(context.reference.dtype(edge))) return computed;
  // A model's own input may well have only a few decimals.
  const auto place = last_printed_place(context.reference.get(edge));
  return place && (computed || std::max(place->atol, place->rtol) < 2e-5);
}

std::optional<Tolerance> own_tolerance(const Context& context, const Node& node) {
  const Tolerances& tolerances = context.settings.tolerances;
  const bool own = tolerances.by_node.contains(node.name) || tolerances.by_op.contains(node.op_type);
  return own ? tolerances.of(node) : std::nullopt;
}

Tensor margin_of(const Tensor& deviations, double typical_deviation) {
  const Tensor margin(deviations.dtype(), deviations.shape());
  const auto fill = [&]<class T>(T least) {
    std::ranges::transform(deviations.span<const T>(), margin.span<T>().begin(),
                           [&](T value) { return T{kSigmas} * std::max(value, least); });
  };
  deviations.dtype() == DType::Float32 ? fill(static_cast<float>(typical_deviation)) : fill(typical_deviation);
  return margin;
}

Edges run_shadow(const Context& context, const Conditions& conditions, std::span<const NodeId> nodes,
                 std::span<const ValueId> wanted, const ShadowOptions& options, const Edges& replaced) {
  Shadow shadow(context, conditions, nodes, options);
  std::vector<ValueId> made(wanted.begin(), wanted.end());
  std::erase_if(made, [&](ValueId edge) { return !context.structure.is_made_by(nodes, edge); });
  Values values =
      walk(context.graph, context.structure.ancestors(nodes, made), replaced, made,
           std::bind_front(&Shadow::evaluate, &shadow), [&](ValueId edge) { return context.reference.get(edge); });
  for (std::size_t i = 0; i < made.size(); ++i) values[i] = shadow.stored(made[i], values[i], shadow.stretch());
  return edges_with(made, values);
}

}  // namespace nodediff
