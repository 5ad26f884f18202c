#pragma once

#include "nodediff/graph.h"

namespace nodediff {

/// How a kernel that is right on mild arguments may be wrong on others.
enum class Sensitivity {
  None,
  /// A function of each element of input 0 that has tails or thresholds.
  Pointwise,
  /// It holds exponentials or squares, which overflow unless they are guarded.
  Overflow,
  /// The same, and it has an epsilon that shows only on small arguments.
  Scale,
};

Sensitivity sensitivity_of(const Node& node);

}  // namespace nodediff
