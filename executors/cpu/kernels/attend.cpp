#include "executors/cpu/kernels/attend.h"

#include <array>
#include <cmath>

#include "engine/ir/ops/normalization.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::cpu {

Tensor split_heads(const Tensor& packed, std::int64_t heads) {
  const Shape& shape = packed.shape();
  if (packed.rank() != 3 || heads <= 0 || shape[2] % heads != 0)
    fail("{} does not split into {} heads", describe(packed), heads);
  return transposed(packed.reshaped({shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

Tensor merge_heads(const Tensor& split) {
  const Shape& shape = split.shape();
  return transposed(split, {0, 2, 1, 3}).reshaped({shape[0], shape[2], shape[1] * shape[3]});
}

Tensor after_past(const Tensor& past, const Tensor& fresh) { return past ? concatenated({past, fresh}, 2) : fresh; }

Tensor mask_of(const Tensor& like, const Shape& batch_queries_keys, double value,
               const std::function<bool(std::int64_t, std::int64_t, std::int64_t)>& hidden) {
  const std::int64_t queries = batch_queries_keys[1];
  const std::int64_t keys = batch_queries_keys[2];
  const Tensor mask = wide_zeros(like, {batch_queries_keys[0], 1, queries, keys});
  const std::span<double> values = mask.span<double>();
  for (std::int64_t row = 0; row * keys < mask.size(); ++row) {
    for (std::int64_t key = 0; key < keys; ++key)
      values[row * keys + key] = hidden(row / queries, row % queries, key) ? value : 0;
  }
  return mask;
}

Tensor causal_mask(const Tensor& query, const Tensor& key, std::int64_t past) {
  return mask_of(query, {1, query.shape()[2], key.shape()[2]}, -HUGE_VAL,
                 [&](std::int64_t /*item*/, std::int64_t row, std::int64_t column) { return column > past + row; });
}

Attended attend(Call& call, const op::Scoring& scoring, const Tensor& query, const Tensor& key, const Tensor& value,
                const Tensor& bias, const Tensor& sinks) {
  const Shape& q = query.shape();
  const Shape& k = key.shape();
  const Shape& v = value.shape();
  if (q.size() != 4 || k.size() != 4 || v.size() != 4 || k[0] != q[0] || k[1] == 0 || q[1] % k[1] != 0 ||
      k[3] != q[3] || v != Shape{k[0], k[1], k[2], v[3]}) {
    fail("query {}, key {} and value {} do not fit together", to_string(q), to_string(k), to_string(v));
  }
  const Parts parts(call);
  const Shape all{q[0], q[1], q[2], k[2]};
  const std::int64_t rows = q[1] / k[1] * q[2];
  const double scale = scoring.scale != 0 ? scoring.scale : 1 / std::sqrt(static_cast<double>(q[3]));
  const double root = std::sqrt(std::fabs(scale));

  const Tensor scaled = parts
                            .matmul(parts.scale(query, std::copysign(root, scale)).reshaped({q[0], k[1], rows, q[3]}),
                                    transposed(parts.scale(key, root), {0, 1, 3, 2}))
                            .reshaped(all);
  const Tensor capped =
      scoring.softcap > 0
          ? parts.scale(parts.map(op::Unary::Kind::Tanh, parts.scale(scaled, 1 / scoring.softcap)), scoring.softcap)
          : scaled;
  if (bias) require_broadcasts_to(bias.shape(), all);
  const Tensor masked = parts.add(capped, bias);
  Tensor logits =
      sinks ? concatenated({masked, expanded(sinks.reshaped({q[1], 1, 1}), {q[0], q[1], q[2], 1})}, 3) : masked;
  if (is_real(scoring.softmax_type)) logits = logits.declared_as(scoring.softmax_type);
  const Tensor weights = sliced(call.apply(op::Softmax{}, {logits}), 3, 0, k[2]).declared_as(query.declared());
  const Tensor output = parts.matmul(weights.reshaped({q[0], k[1], rows, k[2]}), value.declared_as(query.declared()));
  return {output.reshaped({q[0], q[1], q[2], v[3]}),
          std::array{scaled, capped, masked, weights}[static_cast<std::size_t>(scoring.shown)]};
}

}  // namespace nodediff::cpu
