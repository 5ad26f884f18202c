#pragma once

#include "engine/ir/ops/attention.h"

namespace nodediff::cuda {

/// The step that all attention operators share, and that a library may take over. Inputs: Q, K and V as [B, H, ., D],
/// and optionally a float32 bias that broadcasts to [B, H, S, T] and a float32 sink per head. Outputs: Y, the scores.
struct Attend {
  static constexpr std::string_view kName = "Attend";
  op::Scoring scoring;
  /// Query i sees no key after key i.
  bool causal = false;

  float scale(const Operands& in) const;
  static TensorTypes infer(const Operands& in);
};

}  // namespace nodediff::cuda
