#pragma once

#include "nodediff/op.h"

// Sequences and optionals. A negative position counts from the end.

namespace nodediff::op {

/// The sequence of all inputs.
struct MakeSequence {
  static constexpr std::string_view kName = "MakeSequence";
  /// The element type, if there is no input.
  DType dtype = DType::Undefined;
};

/// Inputs: sequence, tensor, optional position (default: after the last).
struct SequenceInsert {
  static constexpr std::string_view kName = "SequenceInsert";
};

/// Inputs: sequence, optional position (default: the last).
struct SequenceErase {
  static constexpr std::string_view kName = "SequenceErase";
};

/// Inputs: sequence, position.
struct SequenceAt {
  static constexpr std::string_view kName = "SequenceAt";
};

struct SequenceLength {
  static constexpr std::string_view kName = "SequenceLength";
};

/// Inputs: X, and optionally one size for all parts or a list of sizes.
struct SplitToSequence {
  static constexpr std::string_view kName = "SplitToSequence";
  std::int64_t axis = 0;
  /// Counts only where no sizes are given.
  bool keep_dims = true;
};

struct ConcatFromSequence {
  static constexpr std::string_view kName = "ConcatFromSequence";
  std::int64_t axis = 0;
  bool new_axis = false;
};

/// An optional that holds the input, or an empty one if there is no input.
struct MakeOptional {
  static constexpr std::string_view kName = "MakeOptional";
  Type type;
};

struct OptionalHasElement {
  static constexpr std::string_view kName = "OptionalHasElement";
};

struct OptionalGetElement {
  static constexpr std::string_view kName = "OptionalGetElement";
};

}  // namespace nodediff::op
