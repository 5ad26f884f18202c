#pragma once

#include <cmath>

#include "nodediff/op.h"

namespace nodediff::op {

/// Sends each token to the experts with its largest logits, and adds their results, weighted by the logits' softmax.
/// An expert is down(activation(gate(x)) up(x)), where `up` is optional. Inputs: X, logits, and the projections'.
struct MixtureOfExperts {
  static constexpr std::string_view kName = "MixtureOfExperts";
  static constexpr std::size_t kNone = static_cast<std::size_t>(-1);
  enum class Activation { Relu, Gelu, Silu, Identity, SwiGlu, SquaredRelu, GeGlu };
  /// How the gate's rows also hold those of `up`.
  enum class Fusion { None, Interleaved, Halves };

  /// The inputs that hold one matrix product of all experts.
  struct Projection {
    /// [experts, columns, depth]
    std::size_t weights = kNone;
    std::size_t bias = kNone;
    std::size_t scales = kNone;
    std::size_t zeros = kNone;
    /// Of a code, which bytes hold lowest bits first. 0 for real weights.
    std::int64_t bits = 0;
  };

  Projection gate;
  Projection down;
  Projection up;
  /// How many experts a token goes to.
  std::int64_t chosen = 1;
  /// A token's weights are divided by their sum.
  bool normalises = false;
  Activation activation = Activation::Relu;
  Fusion fusion = Fusion::None;
  /// SwiGlu is g sigmoid(alpha g) (u + beta), with g at most `limit` and u within it.
  double alpha = 1;
  double beta = 0;
  double limit = HUGE_VAL;
  /// The limit is for g sigmoid(alpha g), and not for g.
  bool limits_result = false;
  /// How many codes share a scale. 0 means a whole row.
  std::int64_t block_size = 0;
  /// The model lets what blocks multiply be rounded to int8 first.
  bool int8_activations = false;
  /// An optional input that stands for the softmax.
  std::size_t mixing_weights = kNone;

  static OpTraits traits() { return {.product = true, .decider = true}; }
};

}  // namespace nodediff::op
