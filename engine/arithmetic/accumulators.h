#pragma once

#include "engine/arithmetic/formulas.h"

namespace nodediff {

/// A running sum with fewer bits than float32.
struct NarrowAccumulator {
  int precision;
  /// So many terms are added at once.
  std::int64_t block;
  /// Each term, and each block's sum, is cut toward zero.
  bool truncates;
};

/// For a budget that has terms: about the root of the sum of their squares.
PerElement norm_of_terms(const Evaluation& evaluation);

/// For such a budget too. The bias is that of a few of the sums, when they are added up that way.
Reach accumulated_in(const NarrowAccumulator& accumulator, const Evaluation& evaluation);

}  // namespace nodediff
