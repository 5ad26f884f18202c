#include "engine/reference/shadow.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_set>

#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/reference/noise.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

/// A fixed tensor this small is a size, a scale or an exponent: noise in it would change the meaning of the graph.
constexpr std::int64_t kParameterSize = 8;

/// How many of a tensor's sums are looked at, and how much an appeal must gain on one before its noise is added.
constexpr std::uint64_t kSumsSampled = 4;
constexpr double kTellingGain = 2;

/// The last recipe serves for all later shadows, each with its own random signs.
constexpr Recipe kRecipes[]{
    {"nearest", Narrowing::Mode::Nearest},
    {"steps up", Narrowing::Mode::Jitter, 1},
    {"steps down", Narrowing::Mode::Truncate, -1},
    // For a fused kernel that does not overflow where its parts do.
    {.name = "wide range", .carrier = DType::Float64, .lines_up = true},
    {.name = "redrawn", .lines_up = true, .redraws_halves = true},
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

Tensor jittered(const Tensor& tensor, int precision, std::uint64_t seed) {
  Tensor copy = wide_copy(tensor);
  add_noise(copy, {}, {}, 0, std::ldexp(0.5, -precision), seed);
  return copy;
}

class Shadow {
 public:
  Shadow(const Scene& scene, const Conditions& conditions, int index, const Narrowing& narrowing)
      : scene_(scene), conditions_(conditions), index_(index), recipe_(recipe_of(index)), narrowing_(narrowing) {}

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
                      .gain = gain != conditions_.gains.end() ? gain->second : 1};
    const bool step = !inputs.empty() && scene_.structure.is_step(id, inputs[0].dtype());
    const bool decider = scene_.structure.is_decider(id) && std::ranges::any_of(inputs, is_real_tensor);
    const bool fixed = scene_.structure.role(id) != Structure::Role::Varying;
    narrow_operands(node, inputs, seed);
    if (step) {
      rounding.rounds_half = true;
      rounding.margin = margin(node.inputs[0], inputs[0]);
    }
    if (decider) unsettle(node, inputs, seed);

    auto result = scene_.reference.oracle.evaluate(node, inputs, rounding);
    const bool after_choice = ((step || decider) && !fixed) ||
                              std::ranges::any_of(node.inputs, [&](ValueId edge) { return chosen_.contains(edge); });
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId output = node.outputs[i];
      if (output == kAbsent) continue;
      if (after_choice) chosen_.insert(output);
      // A shadow that took another turn, so that shapes no longer fit, goes on from the reference.
      Value value = result ? result->values[i] : Value();
      const bool parameter = fixed && !node.op.traits().quantize &&
                             (step || !is_real_tensor(value) || value.tensor().size() <= kParameterSize);
      if (!value || parameter) {
        value = scene_.reference.get(output);
      } else if (is_real_tensor(value)) {
        if (conditions_.recorded && recipe_.lines_up) line_up_errors(value.tensor(), result->budgets[i], seed);
        if (recipe_.redraws_halves && is_half(value.tensor().declared()) && result->budgets[i].has_scale())
          value = jittered(value.tensor(), precision_of(value.tensor().declared()), mix(seed, ~i));
        if (narrowing_.results) value = narrow(value.tensor(), mix(seed, node.inputs.size() + i));
      }
      values[output] = std::move(value);
    }
  }

  std::unordered_map<ValueId, Value> values;

 private:
  Value value_of(ValueId edge) {
    if (const auto found = values.find(edge); found != values.end()) return found->second;
    Value value = scene_.reference.get(edge);
    if (!is_uncertain(edge, value)) return value;
    return jittered(value.tensor(), precision_of(value.dtype()),
                    mix(mix(scene_.settings.seed, index_), ~std::uint64_t{0} - edge));
  }

  bool is_uncertain(ValueId edge, const Value& value) const {
    return conditions_.recorded && value.is_tensor() && is_half(value.dtype()) &&
           scene_.graph.edges[edge].producer != kAbsent && !scene_.structure.is_fixed(edge);
  }

  Tensor narrow(const Tensor& tensor, std::uint64_t seed) const {
    if (precision_of(tensor.declared()) <= precision_of(narrowing_.format)) return tensor;
    if (narrowing_.mode == Narrowing::Mode::Jitter) return jittered(tensor, precision_of(narrowing_.format), seed);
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
    if (!is_real_tensor(value)) return {};
    const Tensor right = scene_.reference.get(edge).tensor();
    if (right.shape() != value.tensor().shape() || right.bytes() == value.tensor().bytes()) return {};
    const Tensor deviations = deviation(value.tensor(), right);
    return margin_of(deviations, chosen_.contains(edge) ? rms(deviations) : typical(deviations));
  }

  void unsettle(const Node& node, Values& inputs, std::uint64_t seed) const {
    const double factor = uniform(seed, 0);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor reach = margin(node.inputs[i], inputs[i]);
      if (!reach) continue;
      const Tensor moved = wide_copy(inputs[i].tensor());
      add_noise(moved, {.scales = reach}, {}, factor / unit_of(moved.declared()), 0, mix(seed, i + 1));
      inputs[i] = moved;
    }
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
  int index_;
  const Recipe& recipe_;
  Narrowing narrowing_;
  /// Edges behind a step or a decider.
  std::unordered_set<ValueId> chosen_;
};

}  // namespace

const Recipe& recipe_of(int index) { return kRecipes[std::min<std::size_t>(index, std::size(kRecipes) - 1)]; }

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
  Shadow shadow(scene, conditions, index, narrowing);
  for (const NodeId id : needed) {
    shadow.evaluate(id);
    for (const ValueId input : scene.graph.nodes[id].inputs) {
      if (last_reader[input] == id) shadow.values.erase(input);
    }
  }
  return std::move(shadow.values);
}

}  // namespace nodediff
