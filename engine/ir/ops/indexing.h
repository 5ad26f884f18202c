#pragma once

#include <optional>

#include "nodediff/op.h"

// Operators that address elements by the values of an input. Axes and indices may be negative. The shape rules do not
// read indices, so a kernel checks them.

namespace nodediff::op {

/// Inputs: data, indices.
struct Gather {
  static constexpr std::string_view kName = "Gather";
  std::int64_t axis = 0;

  static OpTraits traits() { return {.moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Inputs: data, indices of the same rank.
struct GatherElements {
  static constexpr std::string_view kName = "GatherElements";
  std::int64_t axis = 0;

  static OpTraits traits() { return {.moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Inputs: data, indices whose last axis holds coordinates.
struct GatherND {
  static constexpr std::string_view kName = "GatherND";
  std::int64_t batch_dims = 0;

  static OpTraits traits() { return {.moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// How a scatter combines an update with what is there. With None, any of an element's updates may win.
enum class ScatterReduction { None, Add, Mul, Max, Min };

/// Inputs: data, indices, updates.
struct ScatterElements {
  static constexpr std::string_view kName = "ScatterElements";
  std::int64_t axis = 0;
  ScatterReduction reduction = ScatterReduction::None;

  OpTraits traits() const { return {.moves = reduction == ScatterReduction::None}; }
  TensorTypes infer(const Operands& in) const;
};

/// Inputs: data, indices, updates.
struct ScatterND {
  static constexpr std::string_view kName = "ScatterND";
  ScatterReduction reduction = ScatterReduction::None;

  OpTraits traits() const { return {.moves = reduction == ScatterReduction::None}; }
  static TensorTypes infer(const Operands& in);
};

/// Inputs: indices, depth, the pair [off, on]. An index out of range gives a row of `off`.
struct OneHot {
  static constexpr std::string_view kName = "OneHot";
  std::int64_t axis = -1;
  /// From opset 11, negative indices count from the end.
  bool wraps = true;

  TensorTypes infer(const Operands& in) const;
};

/// Inputs: X, condition. Without an axis, X is flattened.
struct Compress {
  static constexpr std::string_view kName = "Compress";
  std::optional<std::int64_t> axis;

  static OpTraits traits() { return {.moves = true}; }
};

struct NonZero {
  static constexpr std::string_view kName = "NonZero";
  static OpTraits traits() { return {.decider = true}; }
};

/// Outputs: values, their first indices, each input's index among them, counts. Without an axis, X is flattened.
struct Unique {
  static constexpr std::string_view kName = "Unique";
  std::optional<std::int64_t> axis;
  bool sorted = true;

  static OpTraits traits() { return {.decider = true}; }
};

}  // namespace nodediff::op
