#pragma once

#include <cstdint>
#include <vector>

#include "engine/judge/criterion.h"

// The quick pass over a tensor. It holds elements to a lower bound of what they are allowed, so it can acquit but not
// convict.

namespace nodediff {

struct Scan {
  /// The elements that it could not acquit, in order.
  std::vector<std::int64_t> doubtful;
  /// The elements with the largest error over that bound, and with the largest error; -1 where none differs.
  std::int64_t worst = -1;
  std::int64_t farthest = -1;
  double max_rel = 0;
};

/// Both are dense, and of one type and shape.
Scan scan(const Tensor& expected, const Tensor& actual, const Criterion& criterion);

/// The bound for each element of a real tensor narrower than float64, as Float32.
Tensor lower_bounds(const Tensor& expected, const Criterion& criterion);

}  // namespace nodediff
