#include "engine/reference/shadow.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/ir/elements.h"
#include "engine/ir/ops/elementwise.h"
#include "engine/ir/statistics.h"
#include "engine/reference/algorithms.h"
#include "engine/reference/approximations.h"
#include "engine/reference/equality.h"
#include "engine/reference/masks.h"
#include "engine/reference/noise.h"
#include "engine/reference/poles.h"
#include "engine/reference/printing.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

/// A fixed tensor this small is a size, a scale or an exponent: noise in it would change the meaning of the graph.
constexpr std::int64_t kParameterSize = 8;

/// How many of a tensor's sums are looked at, and how much an appeal must gain on one before its noise is added.
constexpr std::uint64_t kSumsSampled = 4;
constexpr double kTellingGain = 2;

/// A node that is no long sum rounds about this often.
constexpr std::int64_t kRoundingsOfNode = 16;

constexpr Recipe kFirstRecipes[]{
    {"nearest", Narrowing::Mode::Nearest},
    {"steps up", Narrowing::Mode::Jitter, 1},
    {"steps down", Narrowing::Mode::Truncate, -1},
    // For a fused kernel that does not overflow where its parts do.
    {.name = "wide range", .carrier = DType::Float64, .lines_up = true},
};
/// These take turns up to the last of all shadows, each time with other random signs.
constexpr Recipe kLaterRecipes[]{
    {.name = "redrawn", .lines_up = true, .redraws = true, .meets_poles = true},
    {.name = "shared factors", .lines_up = true, .redraws = true, .shares_errors = true, .meets_poles = true},
    {.name = "redrawn", .lines_up = true, .redraws = true, .meets_poles = true},
};
constexpr Recipe kExtraRecipes[kExtraShadows]{
    {.name = "ties up", .direction = 1, .tips = false},
    {.name = "ties down", .mode = Narrowing::Mode::Truncate, .direction = -1, .tips = false},
    // A float32 kernel may lean as far as its budget goes, and only half of a shadow's noise excuses a lean.
    {.name = "loud", .lines_up = true, .redraws = true, .loudness = 2 * kSigmas},
};

bool is_real_tensor(const Value& value) {
  return value.is_tensor() && is_real(value.dtype()) && bits_of(value.dtype()) >= 16;
}

/// A fresh copy that is at least float32.
Tensor wide_copy(const Tensor& tensor) {
  if (is_half(tensor.dtype())) return convert(tensor, DType::Float32).declared_as(tensor.declared());
  const Tensor copy(tensor.dtype(), tensor.shape());
  std::memcpy(copy.bytes(), tensor.bytes(), copy.byte_size());
  return copy.declared_as(tensor.declared());
}

/// Each element moved by this share of a tolerance: at random, or all one way.
Tensor moved_within(const Tensor& tensor, const Tolerance& tolerance, double share, bool together, std::uint64_t seed) {
  Tensor copy = wide_copy(tensor);
  if (!together) {
    add_noise(copy, {.relative = tolerance.rtol, .floor = tolerance.atol}, {}, share / unit_of(copy.declared()), 0,
              seed);
    return copy;
  }
  std::vector<double> values = copy.to_reals();
  for (double& value : values) {
    const double moved = value + share * (tolerance.atol * random_sign(static_cast<std::uint32_t>(seed), 0) +
                                          tolerance.rtol * value * random_sign(static_cast<std::uint32_t>(seed), 1));
    if (std::fabs(moved) <= highest_of(copy.dtype())) value = moved;
  }
  write_reals(copy, 0, values);
  return copy;
}

Tensor jittered(const Tensor& tensor, int precision, std::uint64_t seed, bool together = false) {
  return moved_within(tensor, {.rtol = std::ldexp(1.0, -precision)}, 0.5, together, seed);
}

/// Whether a half that is carried wide differs from the reference's by its rounding, and not only by a shadow's noise.
bool keeps_more_digits(const Value& wide, const Value& right) {
  return is_real_tensor(wide) && is_half(right.dtype()) && wide.tensor().shape() == right.tensor().shape() &&
         relative_error(right.tensor(), wide.tensor()) > 0x1p-18;
}

bool has_flat_part(const Node& node) {
  const auto* unary = node.op.get_if<op::Unary>();
  return node.op.get_if<op::Clip>() != nullptr || (unary != nullptr && unary->kind == op::Unary::Kind::Relu);
}

class Shadow {
 public:
  Shadow(const Scene& scene, const Conditions& conditions, std::span<const NodeId> nodes, int index,
         const Narrowing& narrowing)
      : scene_(scene),
        conditions_(conditions),
        nodes_(nodes),
        index_(index),
        recipe_(recipe_of(index)),
        narrowing_(narrowing) {}

  void evaluate(NodeId id) {
    const Node& node = scene_.graph.nodes[id];
    const std::uint64_t seed = mix(mix(scene_.settings.seed, index_), id);
    Values inputs = operands_of(node, [&](ValueId edge) { return value_of(edge); });
    const auto gain = conditions_.gains.find(id);
    Rounding rounding{.carrier = recipe_.carrier,
                      .shadow = true,
                      .seed = seed,
                      .direction = recipe_.direction,
                      .arithmetic = conditions_.arithmetic,
                      .gain = recipe_.loudness * (gain != conditions_.gains.end() ? gain->second : 1)};
    if (conditions_.arithmetic.fast_math && is_elementary(node)) rounding.gain *= kFastMathGain;
    const bool step = !inputs.empty() && scene_.structure.is_step(id, inputs[0].dtype());
    const bool decider = scene_.structure.is_decider(id) && std::ranges::any_of(inputs, is_real_tensor);
    const bool fixed = scene_.structure.role(id) != Structure::Role::Varying;
    narrow_operands(node, inputs, seed);
    // One scale for a whole row is the coarsest that runtimes use.
    if (conditions_.arithmetic.int8_activations && has_only_weights_quantised(scene_, node))
      inputs[0] = in_int8_groups(wide_copy(inputs[0].tensor()), inputs[0].tensor().size(), mix(seed, 3));
    if (!step && !node.op.traits().dequantize) {
      for (std::size_t i = 0; i < inputs.size(); ++i) flush(inputs[i], node, mix(seed, i));
    }
    if (step) {
      rounding.rounds_half = true;
      rounding.margin = widened_margin({scene_, node, nodes_}, conditions_.algorithms, inputs,
                                       margin_of_step(node.inputs[0], inputs[0]));
    }
    if (decider) unsettle(node, inputs, seed);
    if (recipe_.meets_poles) meet_poles(node, inputs);

    auto result = scene_.reference.oracle.evaluate(node, inputs, rounding);
    const bool after_choice = ((step || decider) && !fixed) ||
                              std::ranges::any_of(node.inputs, [&](ValueId edge) { return chosen_.contains(edge); });
    // Even among constants, since those may be folded without rounding them.
    const bool chooses_on_halves = (step || decider) && std::ranges::any_of(inputs, [](const Value& input) {
                                     return is_real_tensor(input) && is_half(input.tensor().declared());
                                   });
    std::int64_t roundings = 0;
    for (const ValueId input : node.inputs) {
      if (const auto found = chosen_.find(input); found != chosen_.end())
        roundings = std::max(roundings, found->second);
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId output = node.outputs[i];
      if (output == kAbsent) continue;
      if (after_choice) {
        const bool rounds = result && result->budgets[i].has_scale();
        chosen_[output] = step ? 0 : roundings + (rounds ? std::max(result->budgets[i].count, kRoundingsOfNode) : 0);
      }
      // A shadow that took another turn, so that shapes no longer fit, goes on from the reference.
      Value value = result ? result->values[i] : Value();
      const bool parameter =
          fixed && !node.op.traits().quantize && !chooses_on_halves &&
          (step || !is_real_tensor(value) || (value.tensor().size() <= kParameterSize && !is_mere_number(output)));
      if (!value || parameter) {
        // Constants may be folded without rounding the halves between them.
        const Value right = scene_.reference.get(output);
        if (step || recipe_.loudness > 1 || !keeps_more_digits(value, right)) value = right;
      } else if (is_real_tensor(value)) {
        const Budget& budget = result->budgets[i];
        if (conditions_.recorded && recipe_.lines_up) line_up_errors(value.tensor(), budget, seed);
        if (recipe_.meets_poles && has_flat_part(node)) value = past_kinks(node, inputs, value.tensor());
        if (i == 0) value = with_accepted_errors(node, inputs, value.tensor(), seed);
        const bool together = recipe_.shares_errors && budget.has_scale() && may_share_errors(node, inputs);
        if (recipe_.redraws && is_half(value.tensor().declared()) && budget.has_scale())
          value = jittered(value.tensor(), precision_of(value.tensor().declared()), mix(seed, ~i), together);
        if (narrowing_.results) value = narrow(value.tensor(), mix(seed, node.inputs.size() + i), together);
        flush(value, node, mix(seed, ~i));
      }
      values[output] = std::move(value);
    }
  }

  std::unordered_map<ValueId, Value> values;

 private:
  /// A recorded value may have been rounded only for the record.
  Value value_of(ValueId edge) {
    if (const auto found = values.find(edge); found != values.end()) return found->second;
    Value value = scene_.reference.get(edge);
    if (!conditions_.recorded || !value.is_tensor() || scene_.graph.edges[edge].constant) return value;
    const std::uint64_t seed = mix(mix(scene_.settings.seed, index_), ~std::uint64_t{0} - edge);
    const auto place = conditions_.printed ? last_printed_place(value) : std::nullopt;
    // A model's own input may well have only a few decimals.
    if (place && (scene_.graph.edges[edge].producer != kAbsent || std::max(place->atol, place->rtol) < 2e-5))
      return moved_within(value.tensor(), *place, 0.25, recipe_.shares_errors, seed);
    const bool uncertain =
        is_half(value.dtype()) && scene_.graph.edges[edge].producer != kAbsent && !scene_.structure.is_fixed(edge);
    return uncertain ? jittered(value.tensor(), precision_of(value.dtype()), seed) : value;
  }

  /// A small fixed tensor that holds no size or exponent, and sets nothing up. The later shadows give it its noise.
  bool is_mere_number(ValueId edge) const {
    const auto is_whole = [](double value) { return value == std::trunc(value); };
    const auto computes_with_it = [&](NodeId id) {
      const Node& reader = scene_.graph.nodes[id];
      const OpTraits& traits = reader.op.traits();
      const bool is_data =
          std::ranges::count(reader.inputs, edge) == 1 && reader.inputs[0] == edge && reader.op_type != "Range";
      return !traits.quantize && !traits.dequantize &&
             (is_data || traits.elementwise || traits.product || reader.op_type == "Concat");
    };
    return recipe_.redraws && std::ranges::all_of(scene_.graph.edges[edge].readers, computes_with_it) &&
           !std::ranges::all_of(scene_.reference.get(edge).tensor().dense().to_reals(), is_whole);
  }

  /// A single factor may also be folded into another, and rounded.
  bool may_share_errors(const Node& node, const Values& inputs) const {
    const auto* binary = node.op.get_if<op::Binary>();
    const auto is_single = [](const Value& input) { return input.tensor().size() == 1; };
    return !rounds_once(scene_, node) ||
           (binary != nullptr && binary->kind >= op::Binary::Kind::Mul && std::ranges::any_of(inputs, is_single));
  }

  /// The errors that the user has allowed in this node, or that a legal algorithm makes there.
  Tensor with_accepted_errors(const Node& node, const Values& inputs, Tensor value, std::uint64_t seed) const {
    if (conditions_.arithmetic.gelu_tanh && is_exact_gelu(scene_.graph, node))
      value = with_tanh_for_erf(node, inputs[0].tensor(), value,
                                recipe_.redraws ? std::optional(mix(seed, 2)) : std::nullopt);
    if (const auto tolerance = own_tolerance(scene_, node))
      value = moved_within(value, *tolerance, recipe_.shares_errors ? 0.25 : 0.5, recipe_.shares_errors, mix(seed, 5));
    for (unsigned i = 0; i < legal_algorithms().size(); ++i) {
      const Algorithm& algorithm = legal_algorithms()[i];
      if ((conditions_.algorithms >> i & 1U) == 0 || !algorithm.applies({scene_, node, nodes_})) continue;
      const Tensor bounds = algorithm.reach(scene_, node, inputs, value).bounds;
      if (bounds)
        add_noise(value, {.scales = bounds}, {}, algorithm.noise / unit_of(value.declared()), 0, mix(seed, 6 + i));
    }
    return value;
  }

  /// Some kernels flush operands, some results, and a value near the edge may lie on either side of it.
  void flush(Value& value, const Node& node, std::uint64_t seed) const {
    const bool plainly = narrowing_.mode == Narrowing::Mode::Nearest;
    if (!conditions_.arithmetic.flush || !is_real_tensor(value) || value.tensor().declared() == DType::Float64) return;
    if (plainly || uniform(seed, 1) < (node.op.traits().moves ? 0.25 : 0.75))
      value = flushed(value.tensor(), plainly ? 1 : 1 + uniform(seed, 0) / 2);
  }

  Tensor narrow(const Tensor& tensor, std::uint64_t seed, bool together = false) const {
    const int precision = precision_of(narrowing_.format);
    // In a tensor of that very format, this stands for the roundings inside a kernel.
    if (narrowing_.mode == Narrowing::Mode::Jitter && narrowing_.results &&
        precision_of(tensor.declared()) == precision)
      return jittered(tensor, precision, seed, together);
    if (precision_of(tensor.declared()) <= precision) return tensor;
    if (narrowing_.mode == Narrowing::Mode::Jitter) return jittered(tensor, precision, seed, together);
    return narrowed(tensor, narrowing_.format, narrowing_.mode == Narrowing::Mode::Truncate);
  }

  void narrow_operands(const Node& node, Values& inputs, std::uint64_t seed) const {
    const OpTraits& traits = node.op.traits();
    if (narrowing_.format == Narrow::None || (traits.moves && narrowing_.results)) return;
    if (narrowing_.format == Narrow::Tf32 && !traits.product) return;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!is_real_tensor(inputs[i])) continue;
      const bool parameter =
          !traits.product && scene_.structure.is_fixed(node.inputs[i]) && inputs[i].tensor().size() <= kParameterSize;
      if (parameter && (!traits.elementwise || narrowing_.mode == Narrowing::Mode::Jitter)) continue;
      // A bias joins the accumulator, and is not multiplied.
      if (traits.product && inputs.size() == 3 && i == 2 && !narrowing_.results && inputs[i].tensor().rank() <= 2)
        continue;
      inputs[i] = narrow(inputs[i].tensor(), mix(seed, i));
    }
  }

  /// How far this shadow suggests that a candidate's value may be from the reference's.
  Tensor margin(ValueId edge, const Value& value) const {
    if (!is_real_tensor(value) || (!recipe_.tips && chosen_.contains(edge))) return {};
    const Tensor right = scene_.reference.get(edge).tensor();
    if (right.shape() != value.tensor().shape() || right.bytes() == value.tensor().bytes()) return {};
    const Tensor deviations = deviation(value.tensor(), right);
    return margin_of(deviations, typical_movement(deviations, right, chosen_.contains(edge)));
  }

  /// Behind an earlier step, a value's deviation is no longer rounding but whole steps, which tip later ones as they
  /// would in a candidate. A margin of 8 times that, at step after step, would make the noise as large as the values.
  /// So a shadow that tips at random tips only what float32 arithmetic could since that step, with its errors adding
  /// up as a random walk. The two that go one way bound the rest.
  Tensor margin_of_step(ValueId edge, const Value& value) const {
    const bool plain =
        is_real_tensor(value) && !is_half(value.tensor().declared()) && narrowing_.format == Narrow::None;
    if (!plain || recipe_.direction != 0 || !chosen_.contains(edge)) return margin(edge, value);
    const double usual = unit_of(DType::Float32) * std::sqrt(chosen_.at(edge) + kRoundingsOfNode);
    return margin_of(Tensor::zeros(DType::Float32, value.tensor().shape()), usual * typical_unmasked(value.tensor()));
  }

  void unsettle(const Node& node, Values& inputs, std::uint64_t seed) const {
    std::vector<Tensor> margins;
    margins.reserve(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) margins.push_back(margin(node.inputs[i], inputs[i]));
    if (std::ranges::none_of(margins, &Tensor::operator bool)) return;
    if (tests_equality(node)) {
      inputs[0] = tipped_for_equality(node, inputs, margins, recipe_.direction);
      return;
    }
    const auto* binary = node.op.get_if<op::Binary>();
    // Two operands that are moved apart, one way and then the other, tip every comparison that can tip.
    const bool apart = recipe_.direction != 0 && binary != nullptr && binary->compares();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& reach = margins[i];
      if (!reach) continue;
      const Tensor moved = wide_copy(inputs[i].tensor());
      if (apart) {
        std::vector<double> sides = moved.to_reals();
        const std::vector<double> reaches = reach.to_reals();
        for (std::size_t k = 0; k < sides.size(); ++k)
          sides[k] += std::isfinite(reaches[k]) ? reaches[k] * recipe_.direction * (i == 0 ? 1 : -1) : 0;
        write_reals(moved, 0, sides);
      } else {
        add_noise(moved, {.scales = reach}, {}, uniform(seed, 0) / unit_of(moved.declared()), 0, mix(seed, i + 1));
      }
      inputs[i] = moved;
    }
  }

  /// Not behind a choice, where values move by whole steps, and so can land on a pole by themselves.
  void meet_poles(const Node& node, Values& inputs) const {
    const auto i = operand_with_poles(node, inputs);
    if (!i || !is_real_tensor(inputs[*i]) || chosen_.contains(node.inputs[*i])) return;
    const Tensor right = scene_.reference.get(node.inputs[*i]).tensor();
    if (right.shape() != inputs[*i].tensor().shape()) return;
    inputs[*i] = wide_copy(inputs[*i].tensor());
    void_near_poles(node, inputs[*i].tensor(), right);
  }

  /// A flat part swallows a shadow's error, although one of 8 times its size is allowed and would leave that part. Such
  /// an element moves by an eighth of what the larger error would give.
  Tensor past_kinks(const Node& node, Values inputs, const Tensor& result) const {
    const Tensor operand = scene_.reference.get(node.inputs[0]).tensor();
    if (chosen_.contains(node.inputs[0]) || operand.shape() != result.shape()) return result;
    const std::vector<double> right = operand.to_reals();
    const std::vector<double> given = inputs[0].tensor().to_reals();
    const std::vector<double> expected = scene_.reference.get(node.outputs[0]).tensor().to_reals();
    std::vector<double> moved = result.to_reals();
    // Both ways, since all shadows may err one way at an element.
    for (const double reach : {kSigmas, -kSigmas}) {
      std::vector<double> far(right.size());
      for (std::size_t i = 0; i < far.size(); ++i) far[i] = right[i] + reach * (given[i] - right[i]);
      inputs[0] = wide_copy(inputs[0].tensor());
      write_reals(inputs[0].tensor(), 0, far);
      const auto reached =
          scene_.reference.oracle.evaluate(node, inputs, {.carrier = recipe_.carrier, .values_only = true});
      if (!reached) return result;
      far = reached->values[0].tensor().to_reals();
      for (std::size_t i = 0; i < moved.size(); ++i) {
        if (moved[i] == expected[i] && std::isfinite(far[i] - moved[i])) moved[i] += (far[i] - moved[i]) / kSigmas;
      }
    }
    const Tensor copy = wide_copy(result);
    write_reals(copy, 0, moved);
    return copy;
  }

  /// Adds the noise of the worst case, where a few of the sums show that an appeal would grant it.
  void line_up_errors(const Tensor& value, const Budget& budget, std::uint64_t seed) const {
    if (!budget.terms || budget.composite || value.size() == 0) return;
    double gain = 0;
    for (std::uint64_t i = 0; i < std::min<std::uint64_t>(value.size(), kSumsSampled); ++i) {
      Sum sum;
      budget.terms(static_cast<std::int64_t>(mix(seed, i) % value.size()), sum);
      const double usual =
          sum_scale(static_cast<double>(sum.terms.size()), total_of(sum.terms), squares_of(sum.terms), sum.bias);
      if (usual > 0) gain = std::max(gain, appealed_scale(sum, value.declared(), {}) / usual);
    }
    if (gain > kTellingGain) add_noise(value, budget, {}, gain, 0, mix(seed, 4));
  }

  const Scene& scene_;
  const Conditions& conditions_;
  std::span<const NodeId> nodes_;
  int index_;
  const Recipe& recipe_;
  Narrowing narrowing_;
  /// Edges behind a step or a decider, each with the most roundings on a path to it since the last step.
  std::unordered_map<ValueId, std::int64_t> chosen_;
};

}  // namespace

const Recipe& recipe_of(int index) {
  if (index >= kAllShadows) return kExtraRecipes[index - kAllShadows];
  const auto first = std::ssize(kFirstRecipes);
  return index < first ? kFirstRecipes[index] : kLaterRecipes[(index - first) % std::ssize(kLaterRecipes)];
}

std::optional<Tolerance> own_tolerance(const Scene& scene, const Node& node) {
  const Tolerances& tolerances = scene.settings.tolerances;
  const bool own = tolerances.by_node.contains(node.name) || tolerances.by_op.contains(node.op_type);
  return own ? tolerances.of(node) : std::nullopt;
}

Narrowing narrowing_of(const Arithmetic& arithmetic, int index) {
  const Narrow format = arithmetic.bf16   ? Narrow::BFloat16
                        : arithmetic.f16  ? Narrow::Float16
                        : arithmetic.tf32 ? Narrow::Tf32
                                          : Narrow::None;
  return {format, recipe_of(index).mode, arithmetic.bf16 || arithmetic.f16};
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

std::unordered_map<ValueId, Value> run_shadow(const Scene& scene, const Conditions& conditions,
                                              std::span<const NodeId> nodes, std::span<const ValueId> wanted, int index,
                                              const Narrowing& narrowing) {
  const std::vector<NodeId> needed = scene.structure.ancestors(nodes, wanted);
  std::unordered_map<ValueId, NodeId> last_reader;
  for (const NodeId id : needed) {
    for (const ValueId input : scene.graph.nodes[id].inputs) last_reader[input] = id;
  }
  for (const ValueId edge : wanted) last_reader[edge] = kAbsent;
  Shadow shadow(scene, conditions, nodes, index, narrowing);
  for (const NodeId id : needed) {
    shadow.evaluate(id);
    for (const ValueId input : scene.graph.nodes[id].inputs) {
      if (last_reader[input] == id) shadow.values.erase(input);
    }
  }
  return std::move(shadow.values);
}

}  // namespace nodediff
