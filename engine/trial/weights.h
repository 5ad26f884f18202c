#pragma once

#include "engine/trial/rehearsal.h"

namespace nodediff {

/// A constant of a lossy copy, as the numbers that it stands for.
struct Weight {
  /// Where a rehearsal can replace it. Absent for one that is dequantised inside a node.
  ValueId edge = kAbsent;
  Tensor values;
  /// If it is quantised: its codes, and the distance between neighbours at each.
  Tensor codes;
  Tensor steps;
};

/// Adds those that a node of a rehearsal makes or reads.
void collect_weights(const Rehearsal& rehearsal, const Graph& graph, const Node& node, const Values& operands,
                     const Values& results, std::vector<Weight>& weights);

/// How a weight compares with the constant of the original that is most like it.
struct WeightMatch {
  enum class Kind {
    /// It is that constant, rounded.
    Rounded,
    /// The same, but for outliers that calibration left outside the range.
    Clipped,
    /// It differs in a way that no rewrite would choose.
    Damaged,
    /// It differs, perhaps by design: folding, smoothing and error compensation all change weights.
    Changed,
  };
  Kind kind = Kind::Rounded;
  ValueId edge = kAbsent;
  Tensor original;
  /// For one that differs.
  Remark diagnosis;
};

/// Nothing if the original's window has no real constant of that size.
std::optional<WeightMatch> compare_weight(const Weight& weight, const Evidence& original);

}  // namespace nodediff
