#include "engine/trial/rehearsal.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "engine/ir/elements.h"
#include "engine/ir/ops/quantized.h"
#include "engine/support/random.h"
#include "engine/trial/loss.h"

namespace nodediff {
namespace {

/// The inputs that hold codes.
std::vector<std::size_t> coded_inputs(const Op& op) {
  if (op.get_if<op::Dequantize>() != nullptr) return {0};
  if (op.get_if<op::BlockMatMul>() != nullptr) return {1};
  if (const auto* product = op.get_if<op::IntegerProduct>()) return {product->a.data, product->b.data};
  std::vector<std::size_t> inputs;
  if (const auto* requantized = op.get_if<op::Requantized>()) {
    for (const op::QuantizedInputs& operand : requantized->operands) {
      if (operand.scale != op::QuantizedInputs::kNone) inputs.push_back(operand.data);
    }
  }
  return inputs;
}

/// Moves each stored word by one, inwards at the ends. Only the bits of `mask` count, and those above `last` stay.
template <class Word>
void nudge_words(const Tensor& from, const Tensor& to, int first, int last, int mask, std::uint32_t seed) {
  const Word* words = from.span<const Word>().data();
  Word* moved = to.span<Word>().data();
  for (std::int64_t i = 0, size = from.size(); i < size; ++i) {
    const int code = words[i] & mask;
    const int up = random_sign(seed, static_cast<std::uint32_t>(i)) > 0 ? 1 : -1;
    moved[i] = static_cast<Word>(words[i] + (code > last ? 0 : code == last ? -1 : code == first ? 1 : up));
  }
}

/// Each element becomes one of its two neighbours. Types wider than 16 bits have none that matter.
Tensor nudged(const Tensor& source, std::uint64_t seed) {
  const DType dtype = source.dtype();
  if (width_of(dtype) > 2 || (!is_integer(dtype) && !is_real(dtype))) return source;
  const Tensor from = source.dense();
  const Tensor to(dtype, from.shape());
  int first = 0;
  int last = 0;
  int mask = -1;
  if (is_integer(dtype)) {
    first = static_cast<int>(lowest_of(dtype));
    last = static_cast<int>(highest_of(dtype));
  } else {
    const Tensor highest = Tensor::of_reals(dtype, {}, {highest_of(dtype)});
    last = width_of(dtype) == 1 ? highest.span<const std::uint8_t>()[0] : highest.span<const std::uint16_t>()[0];
    mask = (1 << (bits_of(dtype) - 1)) - 1;
  }
  const bool sign = is_integer(dtype) && is_signed(dtype);
  const auto nudge = width_of(dtype) == 1 ? (sign ? nudge_words<std::int8_t> : nudge_words<std::uint8_t>)
                                          : (sign ? nudge_words<std::int16_t> : nudge_words<std::uint16_t>);
  nudge(from, to, first, last, mask, static_cast<std::uint32_t>(seed));
  return to;
}

/// The same for codes of so many bits, which may share a byte.
Tensor nudged_packed(const Tensor& source, std::int64_t bits, std::uint64_t seed) {
  if (bits >= 8) return nudged(source, seed);
  const Tensor from = source.dense();
  const Tensor to(from.dtype(), from.shape());
  // By byte, and by the direction of each of up to four codes.
  std::array<std::array<std::uint8_t, 16>, 256> moved{};
  const int last = (1 << bits) - 1;
  for (int byte = 0; byte < 256; ++byte) {
    for (int ups = 0; ups < 16; ++ups) {
      for (int shift = 0, place = 0; shift < 8; shift += static_cast<int>(bits), ++place) {
        const int code = (byte >> shift) & last;
        const bool up = code == 0 || (code < last && ((ups >> place) & 1) != 0);
        moved[byte][ups] |= (up ? code + 1 : code - 1) << shift;
      }
    }
  }
  const std::uint8_t* bytes = from.span<const std::uint8_t>().data();
  for (std::uint64_t i = 0; std::uint8_t& byte : to.span<std::uint8_t>()) {
    byte = moved[bytes[i]][mix(seed, i) % 16];
    ++i;
  }
  return to;
}

Tensor sum_of(const Tensor& tensor, const Tensor& addend) {
  std::vector<double> values = tensor.to_reals();
  std::ranges::transform(values, addend.span<const double>(), values.begin(), std::plus());
  return Tensor::of_reals(tensor.dtype(), tensor.shape(), values).declared_as(tensor.declared());
}

}  // namespace

Rehearsal::Rehearsal(const Oracle& oracle, const Evidence& evidence)
    : oracle_(oracle),
      evidence_(evidence),
      graph_(*evidence.window.graph),
      fixed_(evidence.window.constants.begin(), evidence.window.constants.end()) {
  fixed_.insert(kAbsent);
  for (const NodeId id : evidence.window.nodes) {
    const Node& node = graph_.nodes[id];
    if (std::ranges::all_of(node.inputs, [&](ValueId input) { return is_fixed(input); }))
      fixed_.insert(node.outputs.begin(), node.outputs.end());
  }
}

bool Rehearsal::is_modelled() const {
  return std::ranges::all_of(evidence_.window.nodes, [&](NodeId id) {
    const Node& node = graph_.nodes[id];
    // Its activations may lose more than its weights.
    const auto* blocks = node.op.get_if<op::BlockMatMul>();
    if (blocks != nullptr && blocks->bits >= 8 && blocks->narrowest != DType::Undefined) return false;
    const OpTraits& traits = node.op.traits();
    return node.bodies.empty() && !traits.random && !traits.unordered &&
           (traits.quantize || !coded_inputs(node.op).empty() || !is_quantised(graph_, node));
  });
}

bool Rehearsal::hides_rounding(const Node& node) const {
  if (!node.op.traits().step || coded_inputs(node.op).size() + node.op.traits().quantize == 0) return false;
  if (is_fixed(node.outputs[0])) return false;
  const auto is_direct = [&](NodeId reader) {
    return graph_.nodes[reader].op.traits().dequantize || !std::ranges::binary_search(evidence_.window.nodes, reader);
  };
  return node.op.get_if<op::Quantize>() == nullptr ||
         !std::ranges::all_of(graph_.edges[node.outputs[0]].readers, is_direct);
}

Values Rehearsal::evaluate(const Node& node, const Values& operands, const Rounding& rounding) const {
  Result<Expected> expected = oracle_.evaluate(node, operands, rounding);
  if (!expected) throw Unsupported(expected.failure().message);
  return std::move(expected->values);
}

Tensor Rehearsal::dequantised(op::Granularity granularity, const Values& operands) const {
  const Node node{.op_type = "DequantizeLinear", .op = op::Dequantize{granularity, DType::Float32}, .outputs = {0}};
  return evaluate(node, operands, {.values_only = true})[0].tensor().dense();
}

Tensor Rehearsal::refund_of(const Node& quantize, Values operands, const Tensor& codes, Refund refund) const {
  const Tensor given = operands[0].tensor().dense();
  operands[0] = codes;
  const Tensor kept = dequantised(quantize.op.get_if<op::Quantize>()->granularity, operands);
  const Tensor lost(DType::Float64, given.shape());
  const std::span<double> amounts = lost.span<double>();
  read_reals(given, 0, amounts);
  const std::vector<double> levels = codes.to_reals();
  const double lowest = lowest_of(codes.dtype());
  const double highest = highest_of(codes.dtype());
  const float* values = kept.span<const float>().data();
  for (std::size_t i = 0; i < amounts.size(); ++i) {
    const double amount = amounts[i] - values[i];
    const bool clipped = amount > 0 ? levels[i] >= highest : levels[i] <= lowest;
    const bool refunded = !clipped || refund == Refund::All || (refund == Refund::AllButRelu && values[i] != 0);
    amounts[i] = refunded && std::isfinite(amount) ? amount : 0;
  }
  return lost;
}

Values Rehearsal::run(const Variant& variant, const Observer& observer) const {
  const Window& window = evidence_.window;
  const auto is_nudged = [&](ValueId edge) {
    return variant.nudge == Nudge::All || (variant.nudge == Nudge::Weights && is_fixed(edge));
  };
  std::unordered_map<ValueId, Value> values{{kAbsent, Value()}};
  const auto define = [&](ValueId edge, const Value& value) {
    if (edge == kAbsent) return;
    Value& held = values[edge] = value;
    if (const auto other = variant.replaced.find(edge); other != variant.replaced.end()) {
      held = other->second.reshaped(value.tensor().shape()).declared_as(value.tensor().declared());
    } else if (value.is_tensor() && is_half(value.dtype()) && is_nudged(edge)) {
      held = nudged(value.tensor(), mix(variant.seed, edge));
    }
  };
  for (std::size_t i = 0; i < window.inputs.size(); ++i) define(window.inputs[i], evidence_.inputs[i]);
  for (std::size_t i = 0; i < window.constants.size(); ++i) define(window.constants[i], evidence_.constants[i]);
  std::unordered_map<ValueId, NodeId> last_reader;
  for (const NodeId id : window.nodes) {
    for (const ValueId input : graph_.nodes[id].inputs) last_reader[input] = id;
  }
  for (const ValueId output : window.outputs) last_reader[output] = kAbsent;

  const bool refunds = variant.refund != Refund::Nothing;
  const Rounding rounding{.carrier = refunds ? DType::Float32 : DType::Undefined, .values_only = true};
  // By the edge of the codes.
  std::unordered_map<ValueId, Tensor> owed;
  for (const NodeId id : window.nodes) {
    const Node& node = graph_.nodes[id];
    Values operands = operands_of(node, [&](ValueId input) { return values[input]; });
    for (const std::size_t input : coded_inputs(node.op)) {
      if (!is_nudged(node.inputs[input])) continue;
      const auto* blocks = node.op.get_if<op::BlockMatMul>();
      const std::uint64_t seed = mix(variant.seed, node.inputs[input]);
      operands[input] = nudged_packed(operands[input].tensor(), blocks != nullptr ? blocks->bits : 8, seed);
    }
    Values results;
    if (id == variant.skipped) {
      results = {values[*std::ranges::find_if(node.inputs, [&](ValueId input) { return !is_fixed(input); })]};
    } else {
      results = evaluate(node, operands, rounding);
    }
    if (refunds && node.op.get_if<op::Quantize>() != nullptr && !is_fixed(node.inputs[0]))
      owed[node.outputs[0]] = refund_of(node, operands, results[0].tensor().dense(), variant.refund);
    if (node.op.traits().dequantize && owed.contains(node.inputs[0]))
      results[0] = sum_of(results[0].tensor().dense(), owed[node.inputs[0]]);
    if (observer) observer(node, operands, results);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) define(node.outputs[i], results[i]);
    for (const ValueId input : node.inputs) {
      if (input == kAbsent || last_reader[input] != id) continue;
      values.erase(input);
      owed.erase(input);
    }
  }
  Values outputs;
  for (const ValueId output : window.outputs) outputs.push_back(values[output].dense());
  return outputs;
}

}  // namespace nodediff
