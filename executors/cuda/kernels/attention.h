#pragma once

#include "engine/ir/ops/attention.h"
#include "executors/cuda/kernels/block.h"

// B, H, S, T and D are as in engine/ir/ops/attention.h.

namespace nodediff::cuda {

/// What to add to scores [B, 1, S, T] so that each query sees only some keys. One item per element.
struct KeyMask {
  static constexpr const char* kName = "key-mask";
  /// Of one batch item, in keys.
  struct Span {
    Index first_query;
    Index begin;
    Index end;
  };
  Ref spans;
  Ref y;
  Index queries;
  Index keys;
  /// How far a query sees from its own position. Negative means without end.
  Index behind;
  Index ahead;
  float hidden;

  NODEDIFF_DEVICE void operator()(Index i) const {
    Index item = i;
    const Index key = peel(item, keys);
    const Index query = peel(item, queries);
    const Span& span = spans.at<Span>(item);
    const Index lead = key - span.first_query - query;
    const bool seen =
        key >= span.begin && key < span.end && (ahead < 0 || lead <= ahead) && (behind < 0 || -lead <= behind);
    y.at<float>(i) = seen ? 0 : hidden;
  }
};

/// From the products of queries and keys to the weights of the values, all in float32. One block per query.
struct Weigh {
  static constexpr const char* kName = "weigh";
  using Shared = float;
  using Stage = op::Scoring::Stage;
  Ref products;
  /// Optional, as are `sinks` and `shown`.
  Ref bias;
  Ref sinks;
  Ref weights;
  Ref shown;
  Stage stage;
  /// From a query to its row of the bias, its head and its position.
  Walk walk;
  Index keys;
  Index bias_step;
  float scale;
  float softcap;
  bool causal;

  NODEDIFF_DEVICE void operator()(Block& block, Index query) const {
    const Walk::Offsets at = walk(query);
    const auto score = [&](Index key, Stage last) {
      float value = scale * products.at<float>(query * keys + key);
      if (last >= Stage::Capped && softcap > 0) value = softcap * tanhf(value / softcap);
      if (last >= Stage::Masked && bias) value += bias.at<float>(at.a + key * bias_step);
      return last >= Stage::Masked && causal && key > at.c ? value - INFINITY : value;
    };
    const float sink = sinks ? sinks.at<float>(at.b) : -INFINITY;
    const float peak = larger(sink, block.largest(keys, [&](Index key) { return score(key, Stage::Masked); }));
    const auto share = [&](Index key) { return expf(score(key, Stage::Masked) - peak); };
    const float total = block.sum(keys, share) + expf(sink - peak);
    block.each(keys, [&](Index key) {
      const float weight = share(key) / total;
      weights.at<float>(query * keys + key) = weight;
      if (shown) store_float(shown, query * keys + key, stage == Stage::Weights ? weight : score(key, stage));
    });
  }
};

/// Turns pairs of elements of each head by the angles of its position. One item per element.
struct Rotate {
  static constexpr const char* kName = "rotate";
  Ref x;
  Ref cosines;
  Ref sines;
  /// Int64, one per batch item and step.
  Ref rows;
  Ref y;
  /// From a head to its entry in `rows`.
  Walk walk;
  Index size;
  Index pairs;
  Index pitch;
  bool interleaved;

  NODEDIFF_DEVICE void operator()(Index i) const {
    Index head = i;
    const Index k = peel(head, size);
    if (k >= 2 * pairs) return store_bits(y, i, load_bits(x, i));
    const bool second = interleaved ? k % 2 == 1 : k >= pairs;
    const Index gap = interleaved ? 1 : pairs;
    const Index angle = rows.at<Index>(walk(head).a) * pitch + (interleaved ? k / 2 : second ? k - pairs : k);
    const float across = second ? load_float(x, i - gap) : -load_float(x, i + gap);
    store_float(y, i, load_float(cosines, angle) * load_float(x, i) + load_float(sines, angle) * across);
  }
};

}  // namespace nodediff::cuda
