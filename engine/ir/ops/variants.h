#pragma once

#include "engine/ir/ops/elementwise.h"

// Forms that a common operator has only in the oldest or the newest opsets. They have structs of their own, so that
// an executor which knows the common form cannot mistake them for it.

namespace nodediff::op {

/// A Binary from before opset 7, whose B is lined up with A from one axis on.
struct AlignedBinary {
  static constexpr std::string_view kName = "AlignedBinary";
  Binary inner;
  /// Without one, a vector holds one element per channel, and any other B is lined up at the end.
  std::optional<std::int64_t> axis;

  OpTraits traits() const { return {.decider = inner.traits().decider}; }
};

/// BitShift since opset 28: a shift by a negative amount, or by the type's width or more, leaves only the sign's fill.
struct TotalShift {
  static constexpr std::string_view kName = "TotalShift";
  bool right = false;

  static OpTraits traits() { return {.elementwise = true}; }
  static TensorTypes infer(const Operands& in) { return Binary{Binary::Kind::ShiftLeft}.infer(in); }
};

/// SpaceToDepth that keeps the elements of one channel's block together.
struct SpaceToChannels {
  static constexpr std::string_view kName = "SpaceToChannels";
  std::int64_t block = 1;

  static OpTraits traits() { return {.moves = true}; }
};

/// Each element becomes the mean of itself and its updates. Integers round down. Inputs: data, indices, updates.
struct ScatterMean {
  static constexpr std::string_view kName = "ScatterMean";
  /// With one the indices are those of ScatterElements, and without those of ScatterND.
  std::optional<std::int64_t> axis;
};

}  // namespace nodediff::op
