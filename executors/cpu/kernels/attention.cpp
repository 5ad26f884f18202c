#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/ir/ops/linear.h"
#include "engine/ir/ops/reduction.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cpu/kernels/attend.h"

namespace nodediff::cpu {
namespace {

/// The mask as something to add to the scores. Keys beyond its last column are hidden.
Tensor additive_mask(const Tensor& mask, const Tensor& query, std::int64_t keys) {
  const std::int64_t given = mask.rank() > 0 ? mask.shape().back() : 1;
  require(given <= keys, "the mask has {} columns, but there are {} keys", given, keys);
  Shape shape = mask.shape();
  if (!shape.empty()) shape.back() = keys;
  const Tensor result = wide_zeros(query, shape);
  const std::span<double> to = result.span<double>();
  std::ranges::fill(to, -HUGE_VAL);
  const std::vector<double> values = mask.to_reals();
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    to[i / given * keys + i % given] = mask.dtype() != DType::Bool ? values[i] : values[i] != 0 ? 0 : -HUGE_VAL;
  return result;
}

/// Hides the keys outside each query's window, and the padding of a cache. The queries are the last positions of
/// the keys that count.
Tensor position_mask(const op::Attention& op, Call& call, const Tensor& query, std::int64_t keys) {
  if (!op.causal && op.left_window < 0 && op.right_window < 0 && !call.has(6)) return {};
  const std::vector<std::int64_t> counts = call.has(6) ? call.list(6) : std::vector{keys};
  for (const std::int64_t count : counts) require(count >= 0, "a count of {} keys is out of range", count);
  const std::int64_t queries = query.shape()[2];
  const std::int64_t right = op.causal ? 0 : op.right_window;
  const auto hidden = [&](std::int64_t item, std::int64_t row, std::int64_t column) {
    const std::int64_t own = row + (call.has(4) ? call.shape(4)[2] : call.has(6) ? counts[item] - queries : 0);
    return column >= counts[item] || (right >= 0 && column - own > right) ||
           (op.left_window >= 0 && own - column > op.left_window);
  };
  return mask_of(query, {std::ssize(counts), queries, keys}, -HUGE_VAL, hidden);
}

/// A query that sees no key gives zeros.
Tensor zero_where_blind(Call& call, const Tensor& bias, const Tensor& values) {
  if (!bias || bias.size() == 0) return values;
  const Tensor last = Tensor::of_integers(DType::Int64, {1}, {-1});
  const Tensor most = bias.rank() == 0 ? bias : call.apply(op::Reduce{op::Reduce::Kind::Max}, {bias, last});
  const Tensor blind = call.apply(op::Unary{op::Unary::Kind::IsInf, 1, 0}, {most});
  return call.apply(op::Where{}, {blind, scalar_like(values, 0), values});
}

void attention(const op::Attention& op, Call& call) {
  const Parts parts(call);
  require_rank(call, 0, 3, 4);
  const bool packed = call.rank(0) == 3;
  const auto heads_of = [&](std::size_t input, std::int64_t heads) {
    require_rank(call, input, call.rank(0), call.rank(0));
    return packed ? split_heads(call.tensor(input), heads) : call.tensor(input);
  };
  const Tensor query = heads_of(0, op.query_heads);
  const Tensor key = after_past(parts.input(4), heads_of(1, op.key_heads));
  const Tensor value = after_past(parts.input(5), heads_of(2, op.key_heads));
  const std::int64_t keys = key.shape()[2];
  Tensor bias = call.has(3) ? additive_mask(call.tensor(3), query, keys) : Tensor();
  bias = parts.add(bias, position_mask(op, call, query, keys));
  Attended attended = attend(call, op.scoring, query, key, value, bias);
  attended.output = zero_where_blind(call, bias, attended.output);
  if (op.scoring.shown == op::Scoring::Stage::Weights) attended.scores = zero_where_blind(call, bias, attended.scores);
  call.set(0, packed ? merge_heads(attended.output) : attended.output);
  call.set(1, key);
  call.set(2, value);
  if (call.output_count() > 3) call.set(3, attended.scores);
}

/// For each batch item and step, its row of the cosines and sines.
std::vector<std::int64_t> rotary_rows(const op::RotaryEmbedding& op, Call& call, std::int64_t batch,
                                      std::int64_t steps) {
  const std::size_t positions = op.positions_first ? 1 : 3;
  const Shape& table = call.shape(op.positions_first ? 2 : 1);
  const bool counts_on = op.positions_first && call.tensor(1).size() == 1 && call.rank(1) <= 1;
  const Shape given = call.has(positions) ? call.shape(positions) : Shape(table.begin(), table.end() - 1);
  require(counts_on || given == Shape{batch, steps}, "there must be one position per batch item and step");
  const std::int64_t limit = extent_of(table, 0, std::ssize(table) - 1);
  std::vector<std::int64_t> rows(batch * steps);
  for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
    const std::int64_t position = call.has(positions) ? call.integers(positions)[counts_on ? 0 : i] : i;
    const std::int64_t later = counts_on ? i % steps : 0;
    require(position >= 0 && position < limit - later, "position {} lies outside the {} cached ones", position, limit);
    rows[i] = position + later;
  }
  return rows;
}

void rotary_embedding(const op::RotaryEmbedding& op, Call& call) {
  const std::size_t table = op.positions_first ? 2 : 1;
  require_rank(call, 0, 3, 4);
  require_rank(call, table, 2, op.positions_first ? 2 : 3);
  require(call.shape(table) == call.shape(table + 1), "the cosines and sines differ in shape");
  const Shape& shape = call.shape(0);
  const std::int64_t pitch = call.shape(table).back();
  const bool packed = shape.size() == 3;
  const std::int64_t size = !packed ? shape[3] : op.heads > 0 ? shape[2] / op.heads : 2 * pitch;
  const std::int64_t pairs = (op.width > 0 ? op.width : size) / 2;
  require(size > 0 && shape.back() % size == 0 && 2 * pairs <= size && pairs <= pitch,
          "heads of size {} do not fit {} and a cache of {} columns", size, to_string(shape), pitch);
  require(!op.positions_first || pitch == size / 2 || pitch == pairs,
          "the cache has {} columns, which is half neither of a head nor of rotary_embedding_dim", pitch);
  const std::int64_t heads = packed ? shape[2] / size : shape[1];
  const std::int64_t steps = shape[packed ? 1 : 2];
  const auto x = call.reals(0);
  const auto cosines = call.reals(table);
  const auto sines = call.reals(table + 1);
  const std::span<double> y = call.real_output();
  const std::span<double> scales = call.scales();
  if (y.empty()) return;
  const std::vector<std::int64_t> rows = rotary_rows(op, call, shape[0], steps);
  std::ranges::copy(x, y.begin());
  for (std::int64_t head = 0; head * size < std::ssize(x); ++head) {
    const std::int64_t row = rows[packed ? head / heads : head / (heads * steps) * steps + head % steps];
    for (std::int64_t pair = 0; pair < pairs; ++pair) {
      const std::int64_t i = head * size + (op.interleaved ? 2 * pair : pair);
      const std::int64_t j = i + (op.interleaved ? 1 : pairs);
      const double cosine = cosines[row * pitch + pair];
      const double sine = sines[row * pitch + pair];
      y[i] = cosine * x[i] - sine * x[j];
      y[j] = sine * x[i] + cosine * x[j];
      scales[i] = std::fabs(cosine * x[i]) + std::fabs(sine * x[j]);
      scales[j] = std::fabs(sine * x[i]) + std::fabs(cosine * x[j]);
    }
  }
}

/// Repeats each head of [B, H, S, D] in place until there are so many.
Tensor with_heads(const Tensor& split, std::int64_t heads) {
  const Shape& shape = split.shape();
  const Tensor apart = split.reshaped({shape[0], shape[1], 1, shape[2], shape[3]});
  return expanded(apart, {shape[0], shape[1], heads / shape[1], shape[2], shape[3]})
      .reshaped({shape[0], heads, shape[2], shape[3]});
}

void linear_attention(const op::LinearAttention& op, Call& call) {
  require(call.has(4) == op.gated && call.has(5) == op.delta, "the decay and beta inputs do not match the update rule");
  require(op.query_heads % op.key_heads == 0, "{} query heads cannot share {} key heads", op.query_heads, op.key_heads);
  const std::int64_t heads = op.value_heads != 0 ? op.value_heads : op.key_heads;
  require(op.value_heads == 0 || (op.query_heads == op.key_heads && heads % op.key_heads == 0),
          "{} value heads cannot share {} query and {} key heads", heads, op.query_heads, op.key_heads);
  const std::int64_t output_heads = std::max(heads, op.query_heads);
  const Parts parts(call);
  // The state is kept in float32 whatever the inputs are.
  const auto heads_of = [&](std::size_t input, std::int64_t count) {
    return split_heads(call.tensor(input), count).declared_as(DType::Float32);
  };
  const Tensor query = with_heads(heads_of(0, op.query_heads), output_heads);
  const Tensor key = with_heads(heads_of(1, op.key_heads), heads);
  const Tensor value = heads_of(2, heads);
  const Tensor decay = op.gated ? parts.map(op::Unary::Kind::Exp, heads_of(4, heads)) : Tensor();
  if (op.delta) require_rank(call, 5, 3, 3);
  const Tensor rate = op.delta ? heads_of(5, call.shape(5)[2]) : Tensor();
  const std::int64_t batch = query.shape()[0];
  const std::int64_t depth = query.shape()[3];
  const std::int64_t width = value.shape()[3];
  const Shape state_shape{batch, heads, depth, width};
  require(!call.has(3) || call.shape(3) == state_shape, "the state must have shape {}", to_string(state_shape));
  Tensor state = call.has(3) ? call.tensor(3).declared_as(DType::Float32) : zeros_like(query, state_shape);
  std::vector<Tensor> outputs{zeros_like(query, {batch, 0, output_heads * width})};
  std::vector<Tensor> states{zeros_like(query, {batch, 0, heads, depth, width})};
  for (std::int64_t step = 0; step < query.shape()[2]; ++step) {
    const auto row = [&](const Tensor& all) { return sliced(all, 2, step, 1); };
    const auto column = [&](const Tensor& all) { return transposed(row(all), {0, 1, 3, 2}); };
    if (op.gated) state = parts.multiply(state, column(decay));
    const Tensor update =
        op.delta ? parts.multiply(row(rate), parts.subtract(row(value), parts.matmul(row(key), state))) : row(value);
    state = parts.add(state, parts.multiply(column(key), update));
    const Tensor queries = row(query).reshaped({batch, heads, output_heads / heads, depth});
    outputs.push_back(parts.matmul(queries, state).reshaped({batch, 1, output_heads * width}));
    if (call.output_count() > 2) states.push_back(state.reshaped({batch, 1, heads, depth, width}));
  }
  const double scale = op.scale != 0 ? op.scale : 1 / std::sqrt(static_cast<double>(depth));
  call.set(0, parts.scale(concatenated(outputs, 1), scale).declared_as(call.dtype(0)));
  call.set(1, state.declared_as(call.dtype(call.has(3) ? 3 : 0)));
  call.set(2, concatenated(states, 1).declared_as(call.dtype(call.has(3) ? 3 : 0)));
}

void causal_conv(const op::CausalConv& op, Call& call) {
  require_rank(call, 0, 3, 3);
  require_rank(call, 1, 3, 3);
  const Shape& shape = call.shape(0);
  const Shape state_shape{shape[0], shape[1], (call.shape(1)[2] - 1) * op.dilation};
  require(!call.has(3) || call.shape(3) == state_shape, "the state must have shape {}", to_string(state_shape));
  const Tensor padded =
      after_past(call.has(3) ? call.tensor(3) : zeros_like(call.tensor(0), state_shape), call.tensor(0));
  const op::Conv conv{{.dilations = {op.dilation}}, shape[1]};
  const Tensor y =
      shape[2] == 0 ? call.tensor(0) : call.apply(conv, {padded, call.value(1), call.has(2) ? call.value(2) : Value()});
  call.set(0, op.swish ? call.apply(op::Unary{op::Unary::Kind::Swish, 1}, {y}) : y);
  call.set(1, sliced(padded, 2, shape[2], state_shape[2]));
}

void tensor_scatter(const op::TensorScatter& op, Call& call) {
  const Shape& shape = call.shape(0);
  const std::int64_t axis = resolve_axis(op.axis, call.rank(0));
  require_same_type(call, 0, 2);
  Shape widened = call.shape(1);
  const std::int64_t steps = widened.size() == shape.size() ? std::exchange(widened[axis], shape[axis]) : 0;
  require(axis > 0 && widened == shape && steps <= shape[axis], "update {} does not fit cache {} along axis {}",
          to_string(call.shape(1)), to_string(shape), axis);
  require(!call.has(2) || call.tensor(2).size() == shape[0], "there must be one write index per batch item");
  const Tensor& y = call.output();
  std::copy_n(call.tensor(0).bytes(), y.byte_size(), y.bytes());
  if (y.size() == 0) return;
  const std::size_t run = extent_of(shape, axis + 1, call.rank(0)) * width_of(y.dtype());
  const std::int64_t per_item = extent_of(shape, 1, axis);
  for (std::int64_t line = 0; line < shape[0] * per_item; ++line) {
    const std::int64_t start = call.has(2) ? call.integers(2)[line / per_item] : 0;
    require(start >= 0 && (op.circular || start <= shape[axis] - steps), "write index {} is out of range", start);
    for (std::int64_t step = 0; step < steps; ++step) {
      std::copy_n(call.tensor(1).bytes() + (line * steps + step) * run, run,
                  y.bytes() + (line * shape[axis] + (start % shape[axis] + step) % shape[axis]) * run);
    }
  }
}

const Kernels kKernels{kernel(attention), kernel(rotary_embedding), kernel(linear_attention), kernel(causal_conv),
                       kernel(tensor_scatter)};

}  // namespace
}  // namespace nodediff::cpu
