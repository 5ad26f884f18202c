#pragma once

#include "engine/reference/budget.h"

namespace nodediff {

/// What becomes of a sum whose terms are added one by one in float16.
struct HalfSum {
  double total = 0;
  /// The largest error on the way.
  double farthest = 0;
  /// The standard deviation of the total, if its roundings were independent.
  double deviation = 0;
};

enum class Order { Forward, Backward };

/// Forward starts from the bias, and backward ends with it.
HalfSum add_in_half(const Sum& sum, Order order);

}  // namespace nodediff
