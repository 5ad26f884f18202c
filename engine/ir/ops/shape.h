#pragma once

#include <limits>

#include "nodediff/op.h"

// Operators that read a shape, change it without moving an element, or make a tensor from one.

namespace nodediff::op {

/// The extents of axes [start, end), which are clamped as a Python slice's are.
struct ShapeOf {
  static constexpr std::string_view kName = "Shape";
  std::int64_t start = 0;
  std::int64_t end = std::numeric_limits<std::int64_t>::max();

  Shape extents(const Shape& input) const;
  static OpTraits traits() { return {.reads_shape = true}; }
  TensorTypes infer(const Operands& in) const;
};

struct Size {
  static constexpr std::string_view kName = "Size";
  static OpTraits traits() { return {.reads_shape = true}; }
  static TensorTypes infer(const Operands& in);
};

/// Inputs: X, shape.
struct Reshape {
  static constexpr std::string_view kName = "Reshape";
  /// An extent of 0 means 0, not the input's extent.
  bool allow_zero = false;

  static OpTraits traits() { return {.moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

struct Flatten {
  static constexpr std::string_view kName = "Flatten";
  std::int64_t axis = 1;

  static OpTraits traits() { return {.moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Inputs: X, optional axes.
struct Squeeze {
  static constexpr std::string_view kName = "Squeeze";
  static OpTraits traits() { return {.moves = true}; }
  static TensorTypes infer(const Operands& in);
};

/// Inputs: X, axes.
struct Unsqueeze {
  static constexpr std::string_view kName = "Unsqueeze";
  static OpTraits traits() { return {.moves = true}; }
  static TensorTypes infer(const Operands& in);
};

/// Input: shape.
struct ConstantOfShape {
  static constexpr std::string_view kName = "ConstantOfShape";
  /// Has one element.
  Tensor value;

  TensorTypes infer(const Operands& in) const;
};

/// start + i delta. Inputs: start, limit, delta.
struct Range {
  static constexpr std::string_view kName = "Range";
  static TensorTypes infer(const Operands& in);
};

/// Ones where column - row is `diagonal`, in the shape of the input.
struct EyeLike {
  static constexpr std::string_view kName = "EyeLike";
  /// Undefined means the input's.
  DType dtype = DType::Undefined;
  std::int64_t diagonal = 0;

  static OpTraits traits() { return {.reads_shape = true}; }
  TensorTypes infer(const Operands& in) const;
};

}  // namespace nodediff::op
