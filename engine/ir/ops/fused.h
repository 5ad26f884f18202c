#pragma once

#include "nodediff/op.h"

// What optimisers make of several standard operators.

namespace nodediff::op {

/// activation(inner(inputs 0 to 2) + optional input 3). The activation also gets any later inputs.
struct Activated {
  static constexpr std::string_view kName = "Activated";
  Op inner;
  Op activation;

  OpTraits traits() const { return inner.traits(); }
};

/// alpha A B
struct TransposedMatMul {
  static constexpr std::string_view kName = "TransposedMatMul";
  struct Layout {
    /// First the leading axis moves to just before the last.
    bool rotated = false;
    /// Then the last two change places.
    bool transposed = false;
  };
  Layout a;
  Layout b;
  double alpha = 1;

  static OpTraits traits() { return {.product = true}; }
};

/// Normalises X + skip + bias over the last axis. Inputs: X, skip, gain, optional shift (unless `rms`), optional bias.
/// Outputs: Y, mean, inverse deviation, the sum.
struct SkipNormalization {
  static constexpr std::string_view kName = "SkipNormalization";
  double epsilon = 0;
  bool rms = false;
};

/// Normalises the sum of BERT's embeddings. Inputs: tokens, segments, the tables of words, positions and segments,
/// gain, shift, mask, positions. Outputs: Y, where each row of the mask has its first 0, the sum.
struct EmbedNormalization {
  static constexpr std::string_view kName = "EmbedNormalization";
  double epsilon = 0;
};

}  // namespace nodediff::op
