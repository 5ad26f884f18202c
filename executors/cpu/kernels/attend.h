#pragma once

#include "engine/ir/ops/attention.h"
#include "executors/cpu/kernels/parts.h"

// The core of all attention operators. B, H, S, T and D are as in engine/ir/ops/attention.h.

namespace nodediff::cpu {

/// [B, S, H D] as [B, H, S, D], and back.
Tensor split_heads(const Tensor& packed, std::int64_t heads);
Tensor merge_heads(const Tensor& split);
/// The past, if there is any, then the new positions.
Tensor after_past(const Tensor& past, const Tensor& fresh);

/// What to add to the scores, shaped [batch, 1, queries, keys]: `value` where `hidden(item, query, key)`, else 0.
Tensor mask_of(const Tensor& like, const Shape& batch_queries_keys, double value,
               const std::function<bool(std::int64_t, std::int64_t, std::int64_t)>& hidden);
/// Hides from query i the keys after `past` + i.
Tensor causal_mask(const Tensor& query, const Tensor& key, std::int64_t past);

struct Attended {
  Tensor output;
  /// The stage that the scoring asks for.
  Tensor scores;
};

/// All are [B, H, ., D], and the heads of keys and values may each serve several of the query. `bias` broadcasts to
/// [B, H, S, T]. `sinks`, one per head, are scores that take a share of the softmax and have no value.
Attended attend(Call& call, const op::Scoring& scoring, const Tensor& query, const Tensor& key, const Tensor& value,
                const Tensor& bias, const Tensor& sinks = {});

}  // namespace nodediff::cpu
