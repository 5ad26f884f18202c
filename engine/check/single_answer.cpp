#include "engine/check/single_answer.h"

#include <algorithm>
#include <cmath>

#include "engine/arithmetic/masks.h"
#include "engine/ir/elements.h"
#include "engine/ir/ops/attention.h"
#include "engine/ir/ops/normalization.h"
#include "engine/ir/shapes.h"

namespace nodediff {
namespace {

/// Masks that differ by less than this share are one mask, moved by rounding.
constexpr double kSameMask = 1e-3;

std::vector<std::int64_t> open_elements(const Budget& budget) {
  std::vector<std::int64_t> open;
  if (!budget.low) return open;
  const DType dtype = budget.low.dtype();
  for (std::int64_t i = 0; i < budget.low.size(); ++i) {
    if (real_at(budget.low, i) <= lowest_of(dtype) && real_at(budget.high, i) >= highest_of(dtype)) open.push_back(i);
  }
  return open;
}

Tensor with_elements_of(const Tensor& source, const std::vector<std::int64_t>& indices, const Tensor& tensor) {
  const Tensor copy(tensor.dtype(), tensor.shape());
  const Tensor values = convert(source.dense(), tensor.dtype());
  const std::size_t width = width_of(tensor.dtype());
  std::copy_n(tensor.bytes(), tensor.byte_size(), copy.bytes());
  for (const std::int64_t i : indices) std::copy_n(values.bytes() + i * width, width, copy.bytes() + i * width);
  return copy;
}

Tensor with_values(const Tensor& like, const std::vector<double>& values) {
  return Tensor::of_reals(like.dtype(), like.shape(), values).declared_as(like.declared());
}

/// A mask absorbs the score that is added to it, whatever the arithmetic. An error in its last place would pick one
/// element of a hidden row at random, so this makes them equal again. Gives whether the row is hidden.
bool even_out(double* row, std::int64_t length, std::int64_t stride) {
  double largest = -HUGE_VAL;
  for (std::int64_t i = 0; i < length; ++i) largest = std::max(largest, row[i * stride]);
  if (largest > kLargestSentinel || std::isinf(largest)) return false;
  for (std::int64_t i = 0; i < length; ++i) {
    if (row[i * stride] >= largest * (1 + kSameMask)) row[i * stride] = 0;
  }
  return true;
}

/// These give the operands with hidden rows evened out, or none if no row is hidden.
Values evened(const op::Softmax& op, std::span<const Value> inputs) {
  const Tensor logits = inputs[0].tensor().dense();
  if (logits.size() == 0 || op.axis < -logits.rank() || op.axis >= logits.rank()) return {};
  const std::int64_t axis = resolve_axis(op.axis, logits.rank());
  const std::int64_t behind = extent_of(logits.shape(), axis + 1, logits.rank());
  const std::int64_t stride = op.flatten ? 1 : behind;
  const std::int64_t length = logits.shape()[axis] * behind / stride;
  std::vector<double> values = logits.to_reals();
  bool any = false;
  for (std::int64_t row = 0; row < logits.size() / length; ++row)
    any = even_out(&values[row / stride * stride * length + row % stride], length, stride) || any;
  return any ? Values{with_values(logits, values)} : Values();
}

/// A query of zeros has the scores that the mask leaves of any other.
Values evened(const op::Attention& op, std::span<const Value> inputs) {
  if (inputs.size() < 4 || !inputs[3].is_tensor() || !is_real(inputs[3].dtype())) return {};
  const Tensor queries = inputs[0].tensor().dense();
  const Tensor mask = inputs[3].tensor().dense();
  const bool has_head_axis = queries.rank() == 4;
  if (queries.size() == 0 || mask.size() == 0 || mask.rank() < 1 || mask.rank() > 4 ||
      (!has_head_axis && (queries.rank() != 3 || op.query_heads < 1)))
    return {};
  Shape rows(mask.shape().begin(), mask.shape().end() - 1);
  rows.insert(rows.begin(), 3 - rows.size(), 1);
  std::vector<double> biases = mask.to_reals();
  std::vector<bool> hidden;
  for (std::int64_t first = 0; first < mask.size(); first += mask.shape().back())
    hidden.push_back(even_out(&biases[first], mask.shape().back(), 1));
  if (std::ranges::count(hidden, true) == 0) return {};

  const std::int64_t heads = has_head_axis ? queries.shape()[1] : op.query_heads;
  const std::int64_t length = queries.shape()[has_head_axis ? 2 : 1];
  const std::int64_t width = std::max<std::int64_t>(queries.shape().back() / (has_head_axis ? 1 : heads), 1);
  std::vector<double> values = queries.to_reals();
  for (std::int64_t i = 0; i < queries.size(); ++i) {
    const std::int64_t query = i / width;
    const std::int64_t item = query / (heads * length);
    const std::int64_t head = (has_head_axis ? query / length : query) % heads;
    const std::int64_t position = (has_head_axis ? query : query / heads) % length;
    if (hidden[(item % rows[0] * rows[1] + head % rows[1]) * rows[2] + position % rows[2]]) values[i] = 0;
  }
  Values operands(inputs.begin(), inputs.end());
  operands[0] = with_values(queries, values);
  operands[3] = with_values(mask, biases);
  return operands;
}

}  // namespace

Result<Expected> SingleAnswerOracle::evaluate(const Node& node, std::span<const Value> inputs,
                                              const Rounding& asked) const {
  Rounding rounding = asked;
  rounding.definite = true;
  const auto* softmax = node.op.get_if<op::Softmax>();
  const auto* attention = node.op.get_if<op::Attention>();
  Values even;
  // Before a Softmax the reference has rounded the sum itself, but Attention keeps more.
  if (softmax != nullptr && rounding.carrier != DType::Undefined && inputs[0].is_tensor())
    even = evened(*softmax, inputs);
  if (attention != nullptr && inputs[0].is_tensor() && inputs[0].tensor().declared() != DType::Float64)
    even = evened(*attention, inputs);
  Result<Expected> expected = oracle_.evaluate(node, even.empty() ? inputs : even, rounding);
  for (std::size_t i = 0; expected && i < expected->budgets.size(); ++i) {
    Budget& budget = expected->budgets[i];
    const std::vector<std::int64_t> open = open_elements(budget);
    if (open.empty()) continue;
    budget.low = with_elements_of(expected->values[i].tensor(), open, budget.low);
    budget.high = with_elements_of(expected->values[i].tensor(), open, budget.high);
  }
  return expected;
}

bool SingleAnswerOracle::leaves_open(const Node& node, std::span<const Value> inputs) const {
  const Result<Expected> expected = oracle_.evaluate(node, inputs, {});
  return expected &&
         std::ranges::any_of(expected->budgets, [](const Budget& budget) { return !open_elements(budget).empty(); });
}

}  // namespace nodediff
