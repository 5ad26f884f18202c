#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "executors/cpu/call.h"
#include "executors/cpu/kernels/strided.h"

// Softmax and the normalisations multiply a whole row by one factor. A kernel that keeps that factor in a half type
// gives the row a gain, just as a fault does, but only such gains as put the factor on that type's grid.

namespace nodediff::cpu {

/// A row of results: factor scaled + offsets.
struct FactoredRow {
  std::vector<double> scaled;
  /// Empty for zeros.
  std::vector<double> offsets;
  /// The factor is the inverse of their sum or, if there is an epsilon, of the root of their mean plus that.
  std::vector<double> terms;
  double factor = 1;
  std::optional<double> epsilon;
};

/// Each row's factor under an arithmetic that makes it narrow, and otherwise none. It is the value on the grid that is
/// nearest to what `Rounding::given` implies, as far as rounding can reach. A shadow draws one. `shape` is the rows'.
std::vector<double> narrow_factors(Call& call, const Rows& rows, const Shape& shape,
                                   const std::function<FactoredRow(std::int64_t row)>& parts_of);

}  // namespace nodediff::cpu
