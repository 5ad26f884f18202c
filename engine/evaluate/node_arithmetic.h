#pragma once

#include <bitset>
#include <cstdint>
#include <map>

#include "engine/evaluate/format.h"
#include "nodediff/graph.h"

namespace nodediff {

/// A way to compute a node other than by its plain formula. engine/arithmetic/formulas.cpp has a row for each.
enum class Formula : std::uint8_t {
  TanhGelu,
  FlushedOperands,
  FlushedResults,
  LateBias,
  StoredNormalised,
  StoredScaled,
  SplitSum,
  ClampedExponent,
  UnshiftedExponent,
  PolynomialErf,
  DistributedScale,
  RangeEnds,
  FixedPoint,
  Strassen,
  TransformedImage,
  Winograd4,
  Winograd6,
  WinogradWholePoints,
  NarrowWinograd2,
  NarrowWinograd4,
  UnroundedAddend,
  Truncating,
  ApproximateTanh,
  NarrowOperations,
  HalfAccumulator,
  Float8Accumulator,
  FastMath,
  Count,
};

/// How a candidate computes one node. The default is the plain arithmetic of the node's own types.
struct NodeArithmetic {
  enum class Rounds : std::uint8_t { Nothing, Factors, Varying, All };

  /// These operands are rounded to this format in this direction, and so perhaps is the result, to nearest.
  Format format = Format::None;
  Rounds operands = Rounds::Nothing;
  Direction direction = Direction::ToEven;
  bool rounds_result = false;
  /// So many neighbours in a row of a product's input 0 share a scale when they are rounded to int8.
  std::int64_t int8_group = 0;
  /// Any of those roundings may be left out, or be made on other values than the model's.
  bool undetermined = false;
  /// Its inputs were rounded, or printed, only for the record.
  bool unrounded_inputs = false;
  std::bitset<static_cast<std::size_t>(Formula::Count)> formulas;

  /// As measured on the node alone: a factor on the noise of its float32 sums, and an error relative to its results.
  double gain = 1;
  double excess = 0;

  bool has(Formula formula) const { return formulas[static_cast<std::size_t>(formula)]; }
  NodeArithmetic& add(Formula formula) {
    formulas.set(static_cast<std::size_t>(formula));
    return *this;
  }
  /// The format whose values a result of this type takes.
  Format format_of_result(DType dtype) const {
    return std::max(format_of(dtype), rounds_result ? format : Format::None);
  }
  bool operator==(const NodeArithmetic&) const = default;
};

/// Nodes that are left out have the plain arithmetic.
using Arithmetics = std::map<NodeId, NodeArithmetic>;

inline NodeArithmetic arithmetic_of(const Arithmetics& arithmetics, NodeId node) {
  const auto found = arithmetics.find(node);
  return found != arithmetics.end() ? found->second : NodeArithmetic();
}

/// What the quantisers of a converted copy do once their rounding is taken away.
enum class Clipping : std::uint8_t {
  /// They round as well.
  Rounded,
  Kept,
  /// Only where the range ends at zero, which may stand for a Relu.
  AtZero,
  None,
};

}  // namespace nodediff
