#pragma once

#include "engine/ir/ops/elementwise.h"

// The feed-forward layers of language models: gates and experts.

namespace nodediff::op {

/// gate(A) B, for inputs of one shape.
struct Gated {
  static constexpr std::string_view kName = "Gated";
  Unary gate;

  static OpTraits traits() { return {.elementwise = true}; }
};

/// Y[m, s] = X[m] W[g] + bias[g], with g = groups[m, s]. Inputs: X, W, groups, optional bias.
struct GroupedMatMul {
  static constexpr std::string_view kName = "GroupedMatMul";
  bool transpose_weights = false;

  static OpTraits traits() { return {.product = true}; }
};

}  // namespace nodediff::op
