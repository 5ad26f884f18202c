#pragma once

#include "nodediff/op.h"

// Attention and its helpers. B is the batch, H the heads, S the queries, T all keys and D the size of a head.

namespace nodediff::op {

/// How queries and keys become weights.
struct Scoring {
  /// The stages whose values an operator can output.
  enum class Stage { Scaled, Capped, Masked, Weights };
  /// 0 means 1 / sqrt(D).
  double scale = 0;
  /// If positive, a score s becomes softcap tanh(s / softcap).
  double softcap = 0;
  /// Undefined means that of the scores.
  DType softmax_type = DType::Undefined;
  Stage shown = Stage::Scaled;
};

/// Inputs: Q, K and V as [B, H, S, D] or [B, S, H D], and optionally a mask, past keys, past values and key counts.
/// Outputs: Y, all keys, all values, the scores.
struct Attention {
  static constexpr std::string_view kName = "Attention";
  Scoring scoring;
  std::int64_t query_heads = 0;
  std::int64_t key_heads = 0;
  bool causal = false;
  /// How many keys before and after its own position a query sees. Negative means all.
  std::int64_t left_window = -1;
  std::int64_t right_window = -1;

  static OpTraits traits() { return {.product = true}; }
};

/// Inputs: query, and optionally key, value, bias, key mask, score bias, past keys and past values. The query may
/// hold all three, and the key both key and value. Outputs: Y, all keys, all values.
struct MultiHeadAttention {
  static constexpr std::string_view kName = "MultiHeadAttention";
  Scoring scoring;
  std::int64_t heads = 1;
  bool causal = false;
  /// Added to the score of a masked key.
  double mask_value = -10000;

  static OpTraits traits() { return {.product = true}; }
};

/// Projects its input to queries, keys and values first. Inputs: X, weights, and optionally bias, key mask, past and
/// score bias. Outputs: Y, and all keys stacked on all values.
struct SelfAttention {
  static constexpr std::string_view kName = "SelfAttention";
  MultiHeadAttention attention;
  /// Of queries, keys and values. Empty means equal.
  std::vector<std::int64_t> widths;

  static OpTraits traits() { return {.product = true}; }
};

/// Causal attention over a cache. Inputs: query (which may hold all three), key, value, past keys, past values, each
/// item's last position, the longest length, and optionally cosines, sines, positions, score bias and sinks;
/// as 14 and 15, the gains of an RMS norm of each head of the query and the key, which comes before their rotation.
/// Outputs: Y, the new key cache, the new value cache.
struct GroupQueryAttention {
  static constexpr std::string_view kName = "GroupQueryAttention";
  Scoring scoring;
  std::int64_t query_heads = 1;
  std::int64_t key_heads = 1;
  /// How many keys a query sees, its own included. Negative means all.
  std::int64_t window = -1;
  bool rotates = false;
  bool interleaved = false;
  /// The softmax has one more score, of 0, if there are no sinks.
  bool smooth = false;
  double query_epsilon = 0;
  double key_epsilon = 0;

  static OpTraits traits() { return {.product = true}; }
};

/// Inputs: X as [B, H, S, D] or [B, S, H D], cosines, sines, optional positions.
struct RotaryEmbedding {
  static constexpr std::string_view kName = "RotaryEmbedding";
  /// 0 means as many as the cosines imply.
  std::int64_t heads = 0;
  /// How much of each head turns; 0 means all.
  std::int64_t width = 0;
  bool interleaved = false;
  /// The positions are input 1, and a single one is where the sequence starts.
  bool positions_first = false;

  static TensorTypes infer(const Operands& in) { return {in.type(0)}; }
};

/// Inputs: query, key and value as [B, S, H D], and optionally state, decay and update rate.
/// Outputs: Y, the last state, the state after each step.
struct LinearAttention {
  static constexpr std::string_view kName = "LinearAttention";
  std::int64_t query_heads = 1;
  std::int64_t key_heads = 1;
  /// 0 means 1 / sqrt(D).
  double scale = 0;
  bool gated = false;
  bool delta = false;
  /// If not 0, the heads of the values and the state, several of which share a query and a key.
  std::int64_t value_heads = 0;

  static OpTraits traits() { return {.product = true}; }
};

/// A depthwise convolution over the past. Inputs: X, weights, optional bias, optional state. Outputs: Y, state.
struct CausalConv {
  static constexpr std::string_view kName = "CausalConv";
  bool swish = false;
  std::int64_t dilation = 1;

  static OpTraits traits() { return {.product = true}; }
};

/// Writes a stretch into a cache. Inputs: cache, update, optionally where each batch item's stretch starts.
struct TensorScatter {
  static constexpr std::string_view kName = "TensorScatter";
  std::int64_t axis = -2;
  bool circular = false;

  static OpTraits traits() { return {.moves = true}; }
  static TensorTypes infer(const Operands& in) { return {in.type(0)}; }
};

}  // namespace nodediff::op
