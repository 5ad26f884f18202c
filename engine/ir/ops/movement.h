#pragma once

#include <utility>

#include "nodediff/op.h"

// Operators that rearrange elements by their position alone. Axes may be negative.

namespace nodediff::op {

struct Transpose {
  static constexpr std::string_view kName = "Transpose";
  /// Empty means reversed.
  std::vector<std::int64_t> permutation;

  /// The input axis of each output axis.
  std::vector<std::int64_t> resolve(std::int64_t rank) const;
  static OpTraits traits() { return {.moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

struct Concat {
  static constexpr std::string_view kName = "Concat";
  std::int64_t axis = 0;

  static OpTraits traits() { return {.moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Inputs: X, optional sizes. Without sizes the parts are equal.
struct Split {
  static constexpr std::string_view kName = "Split";
  std::int64_t axis = 0;
  /// Equal parts may end in smaller ones.
  bool uneven = false;

  static OpTraits traits() { return {.moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Output position i along an axis reads input position start + i step.
struct SliceAxis {
  std::int64_t start = 0;
  std::int64_t step = 1;
  std::int64_t count = 0;
};

/// Inputs: X, starts, ends, optional axes, optional steps.
struct Slice {
  static constexpr std::string_view kName = "Slice";
  /// One entry per axis of X. An axis with fewer than two positions has step 1.
  static std::vector<SliceAxis> resolve(const Operands& in);
  static OpTraits traits() { return {.moves = true}; }
  static TensorTypes infer(const Operands& in);
};

/// Inputs: X, shape. They broadcast both ways.
struct Expand {
  static constexpr std::string_view kName = "Expand";
  static OpTraits traits() { return {.moves = true}; }
  static TensorTypes infer(const Operands& in);
};

/// Inputs: X, repeats.
struct Tile {
  static constexpr std::string_view kName = "Tile";
  static OpTraits traits() { return {.moves = true}; }
  static TensorTypes infer(const Operands& in);
};

/// Inputs: X, pads, optional value (of X's type or float32), optional axes. Negative pads crop, before any padding.
struct Pad {
  static constexpr std::string_view kName = "Pad";
  enum class Mode { Constant, Reflect, Edge, Wrap };
  Mode mode = Mode::Constant;

  /// The pads before and after each axis of X.
  static std::vector<std::pair<std::int64_t, std::int64_t>> resolve(const Operands& in);
  static OpTraits traits() { return {.moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Crops or pads with zeros around the centre. Inputs: X, extents.
struct CenterCropPad {
  static constexpr std::string_view kName = "CenterCropPad";
  /// Empty means all.
  std::vector<std::int64_t> axes;

  static OpTraits traits() { return {.moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Zeroes all but a triangle of each matrix. Inputs: X, optional diagonal.
struct Trilu {
  static constexpr std::string_view kName = "Trilu";
  bool upper = true;

  static OpTraits traits() { return {.moves = true}; }
  static TensorTypes infer(const Operands& in);
};

struct DepthToSpace {
  static constexpr std::string_view kName = "DepthToSpace";
  std::int64_t block = 1;
  /// The channels split as [C, block, block] (mode CRD), not [block, block, C] (mode DCR).
  bool channels_first = false;

  static OpTraits traits() { return {.moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

struct SpaceToDepth {
  static constexpr std::string_view kName = "SpaceToDepth";
  std::int64_t block = 1;

  static OpTraits traits() { return {.moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Inputs: X, lengths. Time is axis 0 or 1, and the batch is the other.
struct ReverseSequence {
  static constexpr std::string_view kName = "ReverseSequence";
  std::int64_t time_axis = 0;

  static OpTraits traits() { return {.moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

}  // namespace nodediff::op
