#pragma once

#include "engine/trial/question.h"

namespace nodediff {

/// A constant of a lossy copy, as the numbers that it stands for.
struct Weight {
  /// Where a shadow can replace it: that of its values or, if it is dequantised inside a node, that of its codes.
  ValueId edge = kAbsent;
  Tensor values;
  /// If it is quantised: its codes, and the distance between neighbours at each.
  Tensor codes;
  Tensor steps;
};

/// Those that the nodes make or read.
std::vector<Weight> weights_of(const Context& context, std::span<const NodeId> nodes);

/// What gives the weight these other values, in place of its edge's.
Tensor stand_in_for(const Context& context, const Weight& weight, const Tensor& values);

/// How a weight compares with the constant of the original that is most like it.
struct WeightMatch {
  enum class Kind {
    /// It is that constant, rounded to the nearest step.
    Nearest,
    /// The same, to either neighbour.
    Rounded,
    /// The same, but for outliers that calibration left outside the range.
    Clipped,
    /// It differs in a way that no rewrite would choose.
    Damaged,
    /// It differs, perhaps by design: folding, smoothing and error compensation all change weights.
    Changed,
  };
  Kind kind = Kind::Nearest;
  Tensor original;
  /// For one that differs.
  Remark diagnosis;
};

/// Whether a dequantiser makes the edge, and each element is the step nearest to that of `right`.
bool is_nearest_rounding(const Context& context, ValueId edge, const Tensor& right);

/// Nothing if the original's window has no real constant of that size.
std::optional<WeightMatch> compare_weight(const Weight& weight, const Evidence& original);

}  // namespace nodediff
