#pragma once

#include "engine/ir/ops/sliding.h"
#include "nodediff/op.h"

namespace nodediff::op {

/// Outputs: Y, and optionally the flat index in X of each window's first largest element. Padding never wins.
struct MaxPool {
  static constexpr std::string_view kName = "MaxPool";
  Sliding sliding;
  /// Indices run over the spatial axes in column-major order.
  bool column_major = false;
  bool has_indices = false;

  OpTraits traits() const { return {.moves = true, .decider = has_indices}; }
  TensorTypes infer(const Operands& in) const;
};

struct AveragePool {
  static constexpr std::string_view kName = "AveragePool";
  Sliding sliding;
  /// The divisor counts the padding, though not what ceil mode adds beyond it.
  bool count_padding = false;

  TensorTypes infer(const Operands& in) const;
};

struct LpPool {
  static constexpr std::string_view kName = "LpPool";
  Sliding sliding;
  double p = 2;

  TensorTypes infer(const Operands& in) const;
};

/// Pools all axes after the first two, and keeps them with extent 1.
struct GlobalPool {
  static constexpr std::string_view kName = "GlobalPool";
  enum class Kind { Average, Max, Lp };
  Kind kind = Kind::Average;
  double p = 2;

  static TensorTypes infer(const Operands& in);
};

/// Inputs: X, flat indices, optional output shape.
struct MaxUnpool {
  static constexpr std::string_view kName = "MaxUnpool";
  Sliding sliding;

  /// The shape that the attributes give. A larger output shape pads it at the end of each axis.
  Shape natural_shape(const Shape& input) const;
  static OpTraits traits() { return {.moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

}  // namespace nodediff::op
