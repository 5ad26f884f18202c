#pragma once

#include "nodediff/op.h"

namespace nodediff::op {

/// Converts to `to`, or where that is Undefined to the type of input 1.
struct Cast {
  static constexpr std::string_view kName = "Cast";
  enum class RoundMode { Up, Down, Nearest };
  DType to = DType::Undefined;
  /// Float8 types only: what lies beyond the range becomes the largest value.
  bool saturate = true;
  /// Float8E8M0 only.
  RoundMode round_mode = RoundMode::Up;
  /// Before opset 24 a saturating cast to an FNUZ type takes infinity to NaN.
  bool saturates_infinity = true;

  OpTraits traits() const { return {.elementwise = true, .cast = to}; }
  TensorTypes infer(const Operands& in) const;
};

/// The same bits as another type of the same width.
struct BitCast {
  static constexpr std::string_view kName = "BitCast";
  DType to = DType::Undefined;

  static OpTraits traits() { return {.elementwise = true, .decider = true}; }
  TensorTypes infer(const Operands& in) const;
};

}  // namespace nodediff::op
