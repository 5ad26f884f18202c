#include "engine/trial/copy/weights.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/arithmetic/formulas.h"
#include "engine/arithmetic/masks.h"
#include "engine/evaluate/chunks.h"
#include "engine/ir/ops/elementwise.h"
#include "engine/ir/ops/quantize.h"
#include "engine/ir/ops/quantized.h"
#include "engine/ir/statistics.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// Rounding moves a weight by half a step, and by what float32 makes of a code. Learned rounding may choose the other
/// neighbour.
constexpr double kNearestSteps = 0.501;
constexpr double kMostSteps = 1.01;
/// The RMS of rounding is 0.29 steps. A factor explains a weight if it leaves about that, of half as much again.
constexpr double kRoundedRms = 0.36;
constexpr double kScaledRms = 0.5;
/// Enough elements to tell constants of one size apart.
constexpr std::int64_t kSampled = 512;

Weight quantised_weight(const Context& context, ValueId edge, op::Granularity granularity, const Values& operands) {
  const auto dequantised = [&](const Values& inputs) {
    const Node node{.op_type = "DequantizeLinear", .op = op::Dequantize{granularity, DType::Float32}, .outputs = {0}};
    const Result<Expected> expected = context.reference.oracle.evaluate(node, inputs, {.values_only = true});
    if (!expected) throw Unsupported(expected.failure().message);
    return expected->values[0].tensor().dense();
  };
  const Tensor codes = operands[0].tensor().dense();
  Weight weight{edge, dequantised(operands), codes};
  std::vector<double> units(codes.size(), 1);
  if (is_real(codes.dtype()))
    std::ranges::transform(codes.to_reals(), units.begin(),
                           [&](double code) { return spacing_of(codes.dtype(), code); });
  weight.steps = dequantised({Tensor::of_reals(codes.dtype(), codes.shape(), units), operands[1]});
  return weight;
}

/// From 0 for equals to 1.
double dissimilarity(const Tensor& weight, const Tensor& constant) {
  double difference = 0;
  double size = 0;
  const std::int64_t stride = std::max<std::int64_t>(weight.size() / kSampled, 1);
  for (std::int64_t i = 0; i < weight.size(); i += stride) {
    difference += std::fabs(real_at(weight, i) - real_at(constant, i));
    size += std::fabs(real_at(weight, i)) + std::fabs(real_at(constant, i));
  }
  return difference > 0 ? difference / size : 0;
}

/// Sums over the elements of a weight and its original.
struct Tally {
  /// Those that are not at the nearest step, and those that are more than one away.
  std::int64_t farther = 0;
  std::int64_t off = 0;
  /// Those that are off and whose codes lie at an end of their type, and those that lie there with the original beyond.
  std::int64_t at_ends = 0;
  std::int64_t clipped = 0;
  /// Those that are off, have the weight's largest magnitude, and a larger original.
  std::int64_t clamped = 0;
  double largest = 0;
  double largest_original = 0;
  /// Products of the weight (w) and the original (o), in steps.
  double ww = 0;
  double wo = 0;
  double oo = 0;
  double count = 0;

  double rms_after(double factor) const {
    return std::sqrt(std::max(0.0, ww - 2 * factor * wo + factor * factor * oo) / count);
  }
};

Tally tally_of(const Weight& weight, const Tensor& original) {
  const DType dtype = weight.values.dtype();
  const double relative_step = std::ldexp(1.0, 1 - precision_of(dtype));
  // Converters raise a tiny constant to about the smallest value, so that it does not become zero.
  const double least_step = 2 * spacing_of(dtype, 0);
  // Symmetric quantisers leave the lowest code out.
  const double lowest = weight.codes ? lowest_of(weight.codes.dtype()) + is_signed(weight.codes.dtype()) : 0;
  const double highest = weight.codes ? highest_of(weight.codes.dtype()) * (1 - 0x1p-23) : 0;
  Tally tally;
  double clamp = 0;
  const auto add = [&](std::int64_t /*index*/, double right, double given, double own_step, double code) {
    const double size = std::fabs(given);
    if (!std::isfinite(size) || !std::isfinite(right) || (right <= kLargestSentinel && given < 0)) return;
    const double step = std::max({std::fabs(own_step), 2 * size * relative_step, least_step});
    const double w = given / step;
    const double o = right / step;
    tally.largest = std::max(tally.largest, size);
    tally.ww += w * w;
    tally.wo += w * o;
    tally.oo += o * o;
    ++tally.count;
    tally.farther += weight.codes ? std::fabs(w - o) > kNearestSteps : given != round_to(dtype, right);
    if (std::fabs(w - o) <= kMostSteps) return;
    ++tally.off;
    tally.largest_original = std::max(tally.largest_original, std::fabs(right));
    const bool beyond = std::fabs(o) > std::fabs(w) && o * w >= 0;
    const bool at_end = weight.codes && (code <= lowest || code >= highest);
    tally.at_ends += at_end;
    tally.clipped += at_end && beyond;
    if (size > clamp) tally.clamped = 0;
    clamp = std::max(clamp, size);
    tally.clamped += beyond && size == clamp;
  };
  for_elements(add, original, weight.values, weight.steps, weight.codes);
  if (clamp < tally.largest) tally.clamped = 0;
  return tally;
}

/// A constant of two or more axes, with the last two exchanged.
Tensor transposed(const Tensor& constant) {
  Shape shape = constant.shape();
  const std::int64_t columns = shape.back();
  const std::int64_t rows = std::exchange(shape[shape.size() - 2], columns);
  shape.back() = rows;
  std::vector<double> moved(constant.size());
  for (std::int64_t i = 0; i < constant.size(); ++i)
    moved[i - i % (rows * columns) + i % columns * rows + i / columns % rows] = real_at(constant, i);
  return Tensor::of_reals(constant.dtype(), shape, moved);
}

/// An integer product whose sums are scaled by later nodes may have any of their constants for its weight's scale.
Values scales_among(const Context& context, std::span<const NodeId> nodes, const Value& zero) {
  Values scales;
  for (const NodeId id : nodes) {
    const Node& node = context.graph.nodes[id];
    for (const ValueId input :
         is_kind<op::Binary>(node, {op::Binary::Kind::Mul}) ? node.inputs : std::vector<ValueId>()) {
      const Value& constant = context.graph.edges[input].constant;
      if (constant.is_tensor() && is_real(constant.dtype()) &&
          constant.tensor().size() == (zero ? zero.tensor().size() : 1))
        scales.push_back(constant);
    }
  }
  return scales;
}

void collect_weights(const Context& context, std::span<const NodeId> nodes, const Node& node,
                     std::vector<Weight>& weights) {
  const Graph& graph = context.graph;
  const Values operands = context.reference.get(node.inputs);
  if (const auto* dequantize = node.op.get_if<op::Dequantize>()) {
    if (context.structure.is_fixed(node.outputs[0]) && operands[0].tensor().size() > 0)
      weights.push_back(quantised_weight(context, node.outputs[0], dequantize->granularity, operands));
  } else if (const auto* product = node.op.get_if<op::IntegerProduct>()) {
    const op::QuantizedInputs& b = product->b;
    if (!context.structure.is_fixed(node.inputs[b.data])) return;
    const Value zero = b.zero < operands.size() ? operands[b.zero] : Value();
    for (const Value& given :
         b.scale < operands.size() ? Values{operands[b.scale]} : scales_among(context, nodes, zero)) {
      const Tensor scale = given.tensor().dense();
      if (scale.rank() > 1 || (zero && zero.tensor().size() != scale.size())) continue;
      weights.push_back(quantised_weight(context, node.inputs[b.data], {product->conv || product->transpose_b ? 0 : -1},
                                         {operands[b.data], scale, zero}));
    }
  } else if (!node.op.traits().discretises && node.op.get_if<op::BlockMatMul>() == nullptr) {
    for (const ValueId input : node.inputs) {
      if (input == kAbsent || std::ranges::count(weights, input, &Weight::edge) > 0) continue;
      const Value& constant = graph.edges[input].constant;
      if (constant.is_tensor() && is_real(constant.dtype()) && constant.tensor().size() > 0)
        weights.push_back({input, constant.tensor().dense()});
    }
  }
}

}  // namespace

std::vector<Weight> weights_of(const Context& context, std::span<const NodeId> nodes) {
  std::vector<Weight> weights;
  for (const NodeId node : nodes) collect_weights(context, nodes, context.graph.nodes[node], weights);
  return weights;
}

Tensor stand_in_for(const Context& context, const Weight& weight, const Tensor& values) {
  const DType dtype = context.reference.dtype(weight.edge);
  std::vector<double> reals = values.to_reals();
  const bool holds_codes = weight.codes && dtype == weight.codes.dtype();
  for (std::int64_t i = 0; holds_codes && i < values.size(); ++i)
    reals[i] = real_at(weight.codes, i) + (reals[i] - real_at(weight.values, i)) / real_at(weight.steps, i);
  return Tensor::of_reals(dtype == DType::Float64 ? dtype : DType::Float32, values.shape(), reals).declared_as(dtype);
}

bool is_nearest_rounding(const Context& context, ValueId edge, const Tensor& right) {
  const Node* maker = context.structure.producer(edge);
  const auto* dequantize = maker != nullptr ? maker->op.get_if<op::Dequantize>() : nullptr;
  if (dequantize == nullptr) return false;
  const Weight rounded = quantised_weight(context, edge, dequantize->granularity, context.reference.get(maker->inputs));
  return rounded.values.size() == right.size() && tally_of(rounded, right.dense()).farther == 0;
}

std::optional<WeightMatch> compare_weight(const Weight& weight, const Evidence& original) {
  using enum WeightMatch::Kind;
  WeightMatch match;
  std::string name;
  double least = INFINITY;
  for (std::size_t i = 0; i < original.constants.size(); ++i) {
    const Value& constant = original.constants[i];
    if (!is_real(constant.dtype()) || constant.tensor().size() != weight.values.size()) continue;
    const double distance = dissimilarity(weight.values, constant.tensor().dense());
    if (!name.empty() && !(distance < least)) continue;
    least = distance;
    match.original = constant.tensor().dense();
    name = original.window.graph->edges[original.window.constants[i]].name;
  }
  if (!match.original) return std::nullopt;

  const Tally tally = tally_of(weight, match.original);
  const auto as = [&](WeightMatch::Kind kind, Code code, std::vector<std::string> parameters = {}) {
    parameters.insert(parameters.begin(), name);
    match.kind = kind;
    match.diagnosis = remark(code, std::move(parameters));
    return match;
  };
  if (tally.farther > 0) match.kind = Rounded;
  if (tally.off == 0) return match;
  const std::string off = text("{} of {}", tally.off, weight.values.size());
  if (is_all_zeros(weight.values)) {
    const bool is_bias = std::ranges::count(weight.values.shape(), 1) + 1 >= weight.values.rank();
    return as(Damaged, is_bias && weight.values.size() > 1 ? Code::DroppedBias : Code::ZeroedConstant);
  }
  if (tally.at_ends == tally.off && weight.codes.dtype() == DType::Int32)
    return as(Damaged, Code::SaturatedBias, {off});
  if (tally.clamped == tally.off && !weight.codes)
    return as(Damaged, Code::ClampedConstant, {text("{:.5g}", tally.largest), text("{:.5g}", tally.largest_original)});
  const double factor = tally.wo / tally.oo;
  // Sums of squares of int32 codes, or of floats in their own steps, cancel to about this share.
  const double blur = 1e-6 * std::sqrt(tally.ww / tally.count);
  if (tally.rms_after(factor) <= kRoundedRms + blur && tally.rms_after(1) > kScaledRms + blur)
    return as(Damaged, Code::WrongScale, {text("{:.4g}", factor)});
  if (tally.clipped == tally.off) return as(Clipped, Code::ChangedConstant, {off});
  if (match.original.rank() > 1 && tally_of(weight, transposed(match.original)).off == 0)
    return as(Changed, Code::TransposedConstant);
  return as(Changed, Code::ChangedConstant, {off});
}

}  // namespace nodediff
