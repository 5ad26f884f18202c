#include <algorithm>
#include <array>
#include <cmath>

#include "engine/ir/ops/normalization.h"
#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cpu/kernels/attend.h"

namespace nodediff::cpu {
namespace {

/// Query, key and value.
using Triple = std::array<Tensor, 3>;

/// The mask holds a flag per key, or per query and key, or else each item's end and then perhaps each item's start.
Tensor key_mask(const Tensor& mask, const Tensor& query, std::int64_t keys, double value) {
  const std::int64_t batch = query.shape()[0];
  if (mask.rank() == 1) {
    const std::vector<std::int64_t> bounds = mask.to_integers();
    const bool starts = mask.size() == 2 * batch;
    require(mask.size() == batch || starts || mask.size() == 3 * batch + 2,
            "a mask of {} elements does not fit a batch of {}", mask.size(), batch);
    return mask_of(query, {batch, 1, keys}, value, [&](std::int64_t item, std::int64_t, std::int64_t key) {
      return key >= bounds[item] || (starts && key < bounds[batch + item]);
    });
  }
  if (mask.rank() != 2 && mask.rank() != 3)
    unsupported("the reference has no attention with a mask of rank {}", mask.rank());
  const Shape shape{mask.shape()[0], mask.rank() == 3 ? mask.shape()[1] : 1, mask.shape().back()};
  const std::vector<std::int64_t> flags = mask.to_integers();
  return mask_of(query, shape, value, [&](std::int64_t item, std::int64_t row, std::int64_t key) {
    return flags[(item * shape[1] + row) * shape[2] + key] <= 0;
  });
}

/// Query, key and value of the multi-head operator, biased and as [B, H, ., D].
Triple unpack(const op::MultiHeadAttention& op, Call& call) {
  const Parts parts(call);
  Triple triple;
  std::int64_t biased = 0;
  for (std::int64_t i = 0; i < 3; ++i) {
    const std::int64_t source = call.rank(0) == 5 ? 0 : i > 0 && call.rank(1) == 5 ? 1 : i;
    Tensor part = call.tensor(source);
    // Keys and values that are already split come from a cache, and have their bias.
    if (part.rank() == 4) {
      triple[i] = part;
      continue;
    }
    part = part.rank() == 5 ? transposed(picked(part, 3, i - source), {0, 2, 1, 3}) : split_heads(part, op.heads);
    const std::int64_t width = part.shape()[1] * part.shape()[3];
    if (call.has(3))
      part = parts.add(part, sliced(call.tensor(3), 0, biased, width).reshaped({op.heads, 1, part.shape()[3]}));
    biased += width;
    triple[i] = part;
  }
  return triple;
}

/// The schema's shapes, where broadcasting would accept more. `total` counts the past keys too.
void validate(const Call& call, const Triple& triple, std::int64_t total) {
  const auto& [query, key, value] = triple;
  const std::int64_t batch = query.shape()[0];
  const std::int64_t heads = query.shape()[1];
  const std::int64_t steps = query.shape()[2];
  require(call.rank(0) != 4, "the query must have rank 3 or 5");
  require(key.shape() == Shape{batch, heads, value.shape()[2], query.shape()[3]} && value.shape()[0] == batch &&
              value.shape()[1] == heads,
          "key and value do not fit the query");
  require(call.has(6) == call.has(7), "past_key and past_value must be given together");
  if (call.has(3)) op::require_shape(call, 3, {heads * (2 * query.shape()[3] + value.shape()[3])});
  if (call.has(4)) {
    const Shape& mask = call.shape(4);
    if (mask == Shape{batch, key.shape()[2]} && total != key.shape()[2])
      unsupported("the schema does not say which keys a mask shorter than the past and the sequence is for");
    require(mask == Shape{batch} || mask == Shape{3 * batch + 2} || mask == Shape{batch, total} ||
                mask == Shape{batch, steps, total},
            "a mask of shape {} does not fit a batch of {} with {} queries and {} keys", to_string(mask), batch, steps,
            total);
  }
  if (!call.has(5)) return;
  require_rank(call, 5, 4, 4);
  op::require_shape(call, 5, {call.shape(5)[0] == 1 ? 1 : batch, call.shape(5)[1] == 1 ? 1 : heads, steps, total});
}

void multi_head_attention(const op::MultiHeadAttention& op, Call& call) {
  const Parts parts(call);
  const auto [query, new_key, new_value] = unpack(op, call);
  const Tensor key = after_past(parts.input(6), new_key);
  const Tensor value = after_past(parts.input(7), new_value);
  // The operator that has this one as a part takes further masks.
  if (call.node() != nullptr) validate(call, {query, new_key, new_value}, key.shape()[2]);
  Tensor bias = parts.input(5);
  if (call.has(4)) bias = parts.add(bias, key_mask(call.tensor(4), query, key.shape()[2], op.mask_value));
  if (op.causal && query.shape()[2] > 1)
    bias = parts.add(bias, causal_mask(query, key, key.shape()[2] - new_key.shape()[2]));
  call.set(0, merge_heads(attend(call, op.scoring, query, key, value, bias).output));
  call.set(1, key);
  call.set(2, value);
}

void self_attention(const op::SelfAttention& op, Call& call) {
  require_rank(call, 0, 3, 3);
  require_rank(call, 1, 2, 2);
  const Parts parts(call);
  const Tensor projected = parts.add(parts.matmul(call.tensor(0), call.tensor(1)), parts.input(2));
  Values inputs(8);
  std::int64_t begin = 0;
  for (std::size_t i = 0; i < 3; ++i) {
    const std::int64_t width = op.widths.empty() ? call.shape(1)[1] / 3 : op.widths[i];
    inputs[i] = sliced(projected, 2, begin, width);
    begin += width;
  }
  if (call.has(3)) inputs[4] = call.value(3);
  if (call.has(5)) inputs[5] = call.value(5);
  if (call.has(4)) {
    inputs[6] = picked(call.tensor(4), 0, 0);
    inputs[7] = picked(call.tensor(4), 0, 1);
  }
  const Values outputs = call.apply(op.attention, inputs, 3);
  call.set(0, outputs[0]);
  if (call.output_count() > 1) call.set(1, stacked({outputs[1].tensor(), outputs[2].tensor()}, 0));
}

Triple unpack(const op::GroupQueryAttention& op, const Call& call) {
  if (call.has(1)) {
    return {split_heads(call.tensor(0), op.query_heads), split_heads(call.tensor(1), op.key_heads),
            split_heads(call.tensor(2), op.key_heads)};
  }
  const Tensor all = split_heads(call.tensor(0), op.query_heads + 2 * op.key_heads);
  return {sliced(all, 1, 0, op.query_heads), sliced(all, 1, op.query_heads, op.key_heads),
          sliced(all, 1, op.query_heads + op.key_heads, op.key_heads)};
}

/// How many keys each batch item has before the new ones.
std::vector<std::int64_t> past_lengths(Call& call, std::int64_t batch, std::int64_t steps) {
  require(call.tensor(5).size() == batch, "seqlens_k must have one element per batch item");
  std::vector<std::int64_t> lengths;
  for (const std::int64_t last : call.integers(5)) {
    require(last >= 0 && last < call.integer(6), "seqlens_k holds {}, but the total length is {}", last,
            call.integer(6));
    if (last + 1 < steps) unsupported("the operator leaves the results for a padded prompt open");
    lengths.push_back(last + 1 - steps);
  }
  return lengths;
}

/// Each item's past, then its new positions, then zeros.
Tensor updated_cache(const Tensor& past, const Tensor& fresh, const std::vector<std::int64_t>& lengths,
                     std::int64_t total) {
  const Shape& shape = fresh.shape();
  std::vector<Tensor> items;
  for (std::int64_t item = 0; item < shape[0]; ++item) {
    std::vector<Tensor> pieces{picked(fresh, 0, item),
                               zeros_like(fresh, {shape[1], total - lengths[item] - shape[2], shape[3]})};
    require(past || lengths[item] == 0, "seqlens_k counts past keys, but there are none");
    if (past) pieces.insert(pieces.begin(), sliced(picked(past, 0, item), 1, 0, lengths[item]));
    items.push_back(concatenated(pieces, 1));
  }
  return stacked(items, 0);
}

void group_query_attention(const op::GroupQueryAttention& op, Call& call) {
  const Parts parts(call);
  auto [query, key, value] = unpack(op, call);
  const std::int64_t batch = query.shape()[0];
  const std::int64_t steps = query.shape()[2];
  require(key.shape()[0] == batch && key.shape()[2] == steps && value.shape() == key.shape(),
          "key and value do not fit the query");
  const std::vector<std::int64_t> past = past_lengths(call, batch, steps);
  if (call.has(14)) {
    for (const std::size_t gain : {14, 15}) op::require_shape(call, gain, {query.shape()[3]});
    query = call.apply(op::RmsNormalization{.epsilon = op.query_epsilon}, {query, call.value(14)});
    key = call.apply(op::RmsNormalization{.epsilon = op.key_epsilon}, {key, call.value(15)});
  }
  if (op.rotates) {
    require_rank(call, 7, 2, 2);
    std::vector<std::int64_t> counted;
    for (std::int64_t i = 0; i < batch * steps; ++i) counted.push_back(past[i / steps] + i % steps);
    const Value positions = call.has(9) ? call.tensor(9) : Tensor::of_integers(DType::Int64, {batch, steps}, counted);
    const op::RotaryEmbedding rotary{.width = 2 * call.shape(7)[1], .interleaved = op.interleaved};
    query = call.apply(rotary, {query, call.value(7), call.value(8), positions});
    key = call.apply(rotary, {key, call.value(7), call.value(8), positions});
  }
  if (call.has(3)) require_rank(call, 3, 4, 4);
  const std::int64_t total = call.integer(6);
  const std::int64_t capacity = std::max(total, call.has(3) ? call.shape(3)[2] : 0);
  key = updated_cache(parts.input(3), key, past, capacity);
  value = updated_cache(parts.input(4), value, past, capacity);
  const Tensor mask =
      mask_of(query, {batch, steps, total}, -HUGE_VAL, [&](std::int64_t item, std::int64_t row, std::int64_t column) {
        const std::int64_t age = past[item] + row - column;
        return age < 0 || (op.window >= 0 && age >= op.window);
      });
  const Tensor sinks = call.has(11) || !op.smooth ? parts.input(11) : zeros_like(query, {op.query_heads});
  const Attended attended = attend(call, op.scoring, query, sliced(key, 2, 0, total), sliced(value, 2, 0, total),
                                   parts.add(mask, parts.input(10)), sinks);
  call.set(0, merge_heads(attended.output));
  call.set(1, key);
  call.set(2, value);
}

const Kernels kKernels{kernel(multi_head_attention), kernel(self_attention), kernel(group_query_attention)};

}  // namespace
}  // namespace nodediff::cpu
