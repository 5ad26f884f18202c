#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "executors/cpu/call.h"
#include "executors/cpu/kernels/strided.h"

// Softmax and the normalisations multiply a whole row by one factor. A kernel that keeps that factor in a half type
// gives the row a gain, just as a fault does, but only such gains as put the factor on that type's grid.

namespace nodediff::cpu {

/// A row of results: values factor gains + offsets.
struct FactoredRow {
  std::vector<double> values;
  /// Both are empty, or neither.
  std::vector<double> gains;
  std::vector<double> offsets;
  /// The factor is the inverse of their sum or, if there is an epsilon, of the root of their mean plus that.
  std::vector<double> terms;
  double factor = 1;
  std::optional<double> epsilon;

  /// With this factor, and with each operand stored in `steps`.
  std::vector<double> results(double by, Format steps) const;
};

/// Makes a row. With a format, the mean or the shifted logits are stored in it on the way.
using RowMaker = std::function<FactoredRow(std::int64_t row, Format early)>;

struct NarrowFactors {
  /// By row. Empty unless the arithmetic makes them narrow.
  std::vector<double> factors;
  /// For `FactoredRow::results` and the `RowMaker`, if the candidate is seen to store those steps.
  Format steps = Format::None;
  Format early = Format::None;
};

/// The factors on the grid that best explain `Rounding::given`, as far as rounding can reach. A shadow draws them.
/// `shape` is the rows'.
NarrowFactors narrow_factors(Call& call, const Rows& rows, const Shape& shape, const RowMaker& parts_of);

}  // namespace nodediff::cpu
