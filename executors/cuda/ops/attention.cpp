#include <algorithm>
#include <array>

#include "engine/ir/ops/linear.h"
#include "engine/ir/ops/normalization.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cuda/ops/attend.h"
#include "executors/cuda/ops/steps.h"

namespace nodediff::cuda {

float Attend::scale(const Operands& in) const {
  return static_cast<float>(scoring.scale != 0 ? scoring.scale : 1 / std::sqrt(static_cast<double>(in.shape(0)[3])));
}

TensorTypes Attend::infer(const Operands& in) {
  for (std::size_t i = 0; i < 3; ++i) require_rank(in, i, 4, 4);
  const Shape& q = in.shape(0);
  const Shape& k = in.shape(1);
  const Shape& v = in.shape(2);
  require(k[0] == q[0] && k[1] > 0 && q[1] % k[1] == 0 && k[3] == q[3] && std::equal(k.begin(), k.end() - 1, v.begin()),
          "queries {} cannot attend to keys {} and values {}", to_string(q), to_string(k), to_string(v));
  const Shape scores{q[0], q[1], q[2], k[2]};
  if (in.has(3)) require_broadcasts_to(in.shape(3), scores);
  require(!in.has(4) || in.tensor(4).size() == q[1], "there must be one sink per head");
  return {{in.dtype(0), {q[0], q[1], q[2], v[3]}}, {in.dtype(0), scores}};
}

namespace {

using Spans = std::vector<KeyMask::Span>;
using Triple = std::array<Tensor, 3>;

void attend(const Attend& op, Call& call) {
  const Steps steps(call);
  const Shape& all = call.output_shape(1);
  const Shape queries(all.begin(), all.end() - 1);
  const Index key_heads = call.shape(1)[1];
  // The queries of all heads that share a key head are the rows of one matrix.
  const Tensor rows = steps.wide(0).reshaped({all[0], key_heads, all[1] / key_heads * all[2], call.shape(0)[3]});
  const Tensor products = steps.apply(op::MatMul{}, {rows, steps.permute(steps.wide(1), {0, 1, 3, 2})});
  const Tensor weights = call.temporary(kWide, products.shape());
  const Shape bias_strides = call.has(3) ? broadcast_strides(call.shape(3), all) : Shape(4);
  call.launch_blocks(element_count(queries), all[3],
                     Weigh{ref_of(products), call.input(3), call.input(4), ref_of(weights), call.output(1),
                           op.scoring.shown, make_walk(queries, bias_strides, {0, 1, 0}, {0, 0, 1}), all[3],
                           bias_strides[3], op.scale(call), static_cast<float>(op.scoring.softcap), op.causal});
  steps.give(0, steps.apply(op::MatMul{}, {weights, steps.wide(2)}).reshaped(call.output_shape()), call.dtype(0));
}

/// [B, S, H D] to [B, H, S, D], and back.
Tensor by_head(const Steps& steps, const Tensor& x, Index heads) {
  const Shape& shape = x.shape();
  require(x.rank() == 3 && heads > 0 && shape[2] % heads == 0, "{} does not hold {} heads", describe(x), heads);
  return steps.permute(x.reshaped({shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

Tensor by_step(const Steps& steps, const Tensor& x) {
  const Shape& shape = x.shape();
  return steps.permute(x, {0, 2, 1, 3}).reshaped({shape[0], shape[2], shape[1] * shape[3]});
}

Tensor extended(const Steps& steps, const Tensor& past, const Tensor& fresh) {
  return past ? steps.concat({past, fresh}, 2) : fresh;
}

Tensor draw_mask(Call& call, const Spans& spans, KeyMask kernel) {
  std::vector<Index> numbers;
  for (const KeyMask::Span& span : spans) numbers.insert(numbers.end(), {span.first_query, span.begin, span.end});
  Tensor mask = call.temporary(kWide, {std::ssize(spans), 1, kernel.queries, kernel.keys});
  kernel.spans = call.constant(integers(numbers));
  kernel.y = ref_of(mask);
  call.launch(mask.size(), kernel);
  return mask;
}

/// Hides keys by their position: with the flag that libraries have kernels for if that is enough, else in the bias.
void restrict_keys(Call& call, Attend& core, Tensor& bias, const Spans& spans, KeyMask kernel) {
  const auto all_spans = [&](const auto& holds) { return std::ranges::all_of(spans, holds); };
  if (kernel.behind < 0 && all_spans([&](const KeyMask::Span& span) { return span.end >= kernel.keys; })) {
    if (kernel.ahead < 0) return;
    if (all_spans([&](const KeyMask::Span& span) { return span.first_query + 1 >= kernel.keys; })) return;
    core.causal =
        kernel.ahead == 0 && !bias && all_spans([](const KeyMask::Span& span) { return span.first_query == 0; });
    if (core.causal) return;
  }
  kernel.hidden = -INFINITY;
  bias = Steps(call).add(bias, draw_mask(call, spans, kernel));
}

Tensor bias_of(const Steps& steps, const Tensor& mask, Index keys) {
  if (!mask) return mask;
  Tensor bias = mask.dtype() == DType::Bool ? steps.choose(mask, scalar(kWide, 0), scalar(kWide, -INFINITY))
                                            : steps.cast(mask, kWide);
  if (bias.rank() == 0 || bias.shape().back() == keys) return bias;
  Shape missing = bias.shape();
  require(missing.back() < keys, "the mask has {} columns for {} keys", missing.back(), keys);
  missing.back() = keys - missing.back();
  return steps.concat({bias, steps.filled(kWide, missing, -INFINITY)}, -1);
}

void attention(const op::Attention& op, Call& call) {
  const Steps steps(call);
  const bool packed = call.rank(0) == 3;
  const auto operand = [&](std::size_t input, Index heads) {
    require_rank(call, input, packed ? 3 : 4, packed ? 3 : 4);
    return packed ? by_head(steps, steps.floats(input), heads) : steps.floats(input);
  };
  const Tensor query = operand(0, op.query_heads);
  const Tensor key = extended(steps, steps.floats(4), operand(1, op.key_heads));
  const Tensor value = extended(steps, steps.floats(5), operand(2, op.key_heads));
  const Index queries = query.shape()[2];
  const Index keys = key.shape()[2];
  Spans spans;
  for (const Index count : call.has(6) ? call.list(6) : std::vector{keys})
    spans.push_back({call.has(4) ? call.shape(4)[2] : call.has(6) ? count - queries : 0, 0, count});
  Attend core{op.scoring};
  Tensor bias = bias_of(steps, call.on_device(3), keys);
  restrict_keys(call, core, bias, spans,
                {.queries = queries, .keys = keys, .behind = op.left_window, .ahead = op.causal ? 0 : op.right_window});
  std::vector<Tensor> results = call.apply(core, {query, key, value, bias}, call.wants(3) ? 2 : 1);
  if (bias && bias.size() > 0) {
    // A query that sees no key gives zeros.
    const Tensor best = bias.rank() == 0 ? bias : steps.reduce(op::Reduce::Kind::Max, bias, -1);
    const Tensor blind = steps.binary(Steps::Kind::Equal, best, scalar(kWide, -INFINITY));
    for (std::size_t i = 0; i < (op.scoring.shown == op::Scoring::Stage::Weights ? results.size() : 1); ++i)
      results[i] = steps.choose(blind, scalar(query.dtype(), 0), results[i]);
  }
  call.give(0, packed ? by_step(steps, results[0]) : results[0]);
  call.give(1, key);
  call.give(2, value);
  if (call.wants(3)) call.give(3, results[1]);
}

/// From flags, or from where each item's keys end and perhaps begin.
Tensor padding_bias(Call& call, const Tensor& mask, Index batch, Index keys, double hidden) {
  const Steps steps(call);
  if (mask.rank() == 1) {
    const std::vector<Index> bounds = mask.to_integers();
    require(mask.size() == batch || mask.size() == 2 * batch || mask.size() == 3 * batch + 2,
            "{} is no mask for a batch of {}", describe(mask), batch);
    Spans spans;
    for (Index item = 0; item < batch; ++item)
      spans.push_back({0, mask.size() == 2 * batch ? bounds[batch + item] : 0, bounds[item]});
    return draw_mask(call, spans,
                     {.queries = 1, .keys = keys, .behind = -1, .ahead = -1, .hidden = static_cast<float>(hidden)});
  }
  if (mask.rank() != 2 && mask.rank() != 3) unsupported("there is no device kernel for a mask of rank {}", mask.rank());
  const Shape& shape = mask.shape();
  const Tensor seen = steps.binary(Steps::Kind::Greater, mask, scalar(mask.dtype(), 0));
  return steps.choose(seen, scalar(kWide, 0), scalar(kWide, hidden))
      .reshaped({shape[0], 1, mask.rank() == 3 ? shape[1] : 1, shape.back()});
}

Triple operands_of(const op::MultiHeadAttention& op, Call& call) {
  const Steps steps(call);
  Triple operands;
  Index bias_used = 0;
  for (Index i = 0; i < 3; ++i) {
    const Index holder = call.rank(0) == 5 ? 0 : i > 0 && call.rank(1) == 5 ? 1 : i;
    const Index rank = call.rank(holder);
    Tensor x = steps.floats(holder);
    if (rank == 5) x = steps.pick(x, 3, i - holder).reshaped({x.shape()[0], x.shape()[1], x.shape()[2] * x.shape()[4]});
    if (rank != 4) {
      require(x.rank() == 3, "input {} is {}", holder, describe(x));
      const Index width = x.shape()[2];
      x = by_head(steps, steps.add(x, steps.slice(steps.floats(3), 0, bias_used, width)), op.heads);
      bias_used += width;
    }
    operands[i] = x;
  }
  return operands;
}

void multi_head_attention(const op::MultiHeadAttention& op, Call& call) {
  const Steps steps(call);
  const Triple fresh = operands_of(op, call);
  const Tensor key = extended(steps, steps.floats(6), fresh[1]);
  const Tensor value = extended(steps, steps.floats(7), fresh[2]);
  const Index queries = fresh[0].shape()[2];
  const Index keys = key.shape()[2];
  Attend core{op.scoring};
  Tensor bias = steps.wide(5);
  if (call.has(4)) bias = steps.add(bias, padding_bias(call, call.tensor(4), key.shape()[0], keys, op.mask_value));
  restrict_keys(call, core, bias, {{keys - fresh[1].shape()[2], 0, keys}},
                {.queries = queries, .keys = keys, .behind = -1, .ahead = op.causal && queries > 1 ? 0 : -1});
  call.give(0, by_step(steps, steps.apply(core, {fresh[0], key, value, bias})));
  call.give(1, key);
  call.give(2, value);
}

void self_attention(const op::SelfAttention& op, Call& call) {
  const Steps steps(call);
  require_rank(call, 0, 3, 3);
  require_rank(call, 1, 2, 2);
  const Tensor all = steps.add(steps.apply(op::MatMul{}, {steps.floats(0), steps.floats(1)}), steps.floats(2));
  const Shape widths = op.widths.empty() ? Shape(3, call.shape(1)[1] / 3) : op.widths;
  const std::vector<Tensor> results =
      call.apply(op.attention,
                 {steps.slice(all, 2, 0, widths[0]), steps.slice(all, 2, widths[0], widths[1]),
                  steps.slice(all, 2, widths[0] + widths[1], widths[2]), Value(), call.on_device(3), call.on_device(5),
                  steps.pick(steps.floats(4), 0, 0), steps.pick(steps.floats(4), 0, 1)},
                 3);
  call.give(0, results[0]);
  if (call.wants(1)) call.give(1, steps.stack({results[1], results[2]}, 0));
}

/// A cache of this capacity, in which each item's new positions follow its past.
Tensor refilled(Call& call, const Tensor& past, const Tensor& fresh, const Spans& spans, Index capacity) {
  const Index heads = fresh.shape()[1];
  const Index size = fresh.shape()[3];
  Tensor cache = Steps(call).filled(fresh.dtype(), {std::ssize(spans), heads, capacity, size}, 0);
  const auto place = [&](const Tensor& from, Index item, Index count, Index position) {
    if (count == 0) return;
    require(from && from.dtype() == cache.dtype() && from.rank() == 4 && from.shape()[2] >= count &&
                from.shape() == Shape{std::ssize(spans), heads, from.shape()[2], size},
            "the cache does not hold the {} positions that seqlens_k counts", count);
    const Index pitch = from.shape()[2] * size;
    call.launch(heads * count * size,
                Copy{ref_of(from) + item * heads * pitch, ref_of(cache) + (item * heads * capacity + position) * size,
                     make_walk({heads, count * size}, {pitch, 1}, {capacity * size, 1})});
  };
  for (Index item = 0; item < std::ssize(spans); ++item) {
    place(past, item, spans[item].first_query, 0);
    place(fresh, item, fresh.shape()[2], spans[item].first_query);
  }
  return cache;
}

void group_query_attention(const op::GroupQueryAttention& op, Call& call) {
  const Steps steps(call);
  const std::array heads{op.query_heads, op.key_heads, op.key_heads};
  const Tensor packed = call.has(1) ? Tensor() : by_head(steps, steps.floats(0), heads[0] + 2 * heads[1]);
  Triple fresh;
  for (Index i = 0, first = 0; i < 3; first += heads[i++])
    fresh[i] = packed ? steps.slice(packed, 1, first, heads[i]) : by_head(steps, steps.floats(i), heads[i]);
  const Index queries = fresh[0].shape()[2];
  const Index keys = call.integer(6);
  require(fresh[1].shape()[2] == queries && fresh[2].shape() == fresh[1].shape(), "key and value do not fit the query");
  Spans spans;
  std::vector<Index> positions;
  for (const Index last : call.list(5)) {
    require(last >= 0 && last < keys, "seqlens_k holds {}, of a total length of {}", last, keys);
    if (last + 1 < queries) unsupported("there is no device kernel for a padded prompt");
    spans.push_back({last + 1 - queries, 0, keys});
    for (Index step = 0; step < queries; ++step) positions.push_back(spans.back().first_query + step);
  }
  for (std::size_t i = 0; i < 2 && call.has(14); ++i) {
    fresh[i] = steps.apply(op::RmsNormalization{.epsilon = i == 0 ? op.query_epsilon : op.key_epsilon},
                           {fresh[i], steps.floats(14 + i)});
  }
  for (std::size_t i = 0; i < 2 && op.rotates; ++i) {
    require_rank(call, 7, 2, 2);
    fresh[i] = steps.apply(op::RotaryEmbedding{.width = 2 * call.shape(7)[1], .interleaved = op.interleaved},
                           {fresh[i], call.on_device(7), call.on_device(8),
                            call.has(9) ? call.tensor(9) : integers(positions).reshaped({std::ssize(spans), queries})});
  }
  if (call.has(3)) require_rank(call, 3, 4, 4);
  const Index capacity = call.has(3) ? std::max(keys, call.shape(3)[2]) : keys;
  const Tensor key = refilled(call, steps.floats(3), fresh[1], spans, capacity);
  const Tensor value = refilled(call, steps.floats(4), fresh[2], spans, capacity);
  if (op.window == 0) unsupported("there is no device kernel for a window of no keys");
  Attend core{op.scoring};
  Tensor bias = steps.wide(10);
  restrict_keys(call, core, bias, spans,
                {.queries = queries, .keys = keys, .behind = op.window < 0 ? -1 : op.window - 1, .ahead = 0});
  const Tensor sinks = op.smooth && !call.has(11) ? steps.filled(kWide, {op.query_heads}, 0) : steps.wide(11);
  call.give(0, by_step(steps, steps.apply(core, {fresh[0], steps.slice(key, 2, 0, keys), steps.slice(value, 2, 0, keys),
                                                 bias, sinks})));
  call.give(1, key);
  call.give(2, value);
}

void rotary_embedding(const op::RotaryEmbedding& op, Call& call) {
  const std::size_t table = op.positions_first ? 2 : 1;
  const std::size_t positions = op.positions_first ? 1 : 3;
  require_rank(call, 0, 3, 4);
  require_rank(call, table, 2, 3);
  const Shape& shape = call.shape(0);
  const bool packed = shape.size() == 3;
  const Index length = shape[packed ? 1 : 2];
  const Index pitch = call.shape(table).back();
  const Index size = !packed ? shape[3] : op.heads > 0 ? shape[2] / op.heads : 2 * pitch;
  const Index pairs = (op.width > 0 ? op.width : size) / 2;
  require(call.shape(table + 1) == call.shape(table) && size > 0 && shape.back() % size == 0 && 2 * pairs <= size &&
              pairs <= pitch && pitch > 0,
          "the cosines and sines do not fit {}", describe(call.tensor(0)));
  const std::vector<Index> given = call.has(positions) ? call.list(positions) : std::vector<Index>();
  std::vector<Index> rows(shape[0] * length);
  const bool starts = op.positions_first && given.size() == 1;
  require(!call.has(positions) || starts || given.size() == rows.size(), "each batch item and step needs a position");
  const Index cached = call.tensor(table).size() / pitch;
  for (Index i = 0; i < std::ssize(rows); ++i) {
    rows[i] = given.empty() ? i : starts ? std::min(given[0], cached) + i % length : given[i];
    require(rows[i] >= 0 && rows[i] < cached, "a position lies outside the {} cached ones", cached);
  }
  const Walk walk = packed ? make_walk({std::ssize(rows), shape[2] / size}, {1, 0})
                           : make_walk({shape[0], shape[1], length}, {length, 0, 1});
  call.launch(Rotate{float_input(call, 0), float_input(call, table), float_input(call, table + 1),
                     call.constant(integers(rows)), call.output(), walk, size, pairs, pitch, op.interleaved});
}

const Operators kOperators{implement(attend),
                           implement(attention),
                           implement(multi_head_attention),
                           implement(self_attention),
                           implement(group_query_attention),
                           implement(rotary_embedding)};

}  // namespace
}  // namespace nodediff::cuda
