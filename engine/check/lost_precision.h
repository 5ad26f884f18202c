#pragma once

#include "engine/evaluate/context.h"

namespace nodediff {

/// What a graph loses on a stretch that a program computes in float64.
struct LostPrecision {
  /// The type in which the graph rounds.
  DType dtype = DType::Undefined;
  /// How far that typically moves the stretch's result, relative to its size.
  double movement = 0;
};

/// Nothing unless the stretch's result and the graph's outputs both move by more than `tolerance`. The reference alone
/// cannot show this, since it rounds each node only once. The context's holds what the stretch is fed, and is changed.
std::optional<LostPrecision> lost_precision(const Context& context, const Window& stretch, const Value& wanted,
                                            const Values& inputs, double tolerance);

}  // namespace nodediff
