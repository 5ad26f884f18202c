#pragma once

#include <string>
#include <vector>

#include "engine/generate/domain.h"

namespace nodediff::inputs {

/// The values of one input at which a graph decides otherwise: the constants that it is compared with, the splits of
/// trees and the keys of tables. Random values would never equal them, and may all lie on one side.
class Thresholds {
 public:
  Thresholds(const Tensor& input, const Domain& domain, const std::vector<Use>& uses);

  /// How many tensors like the input it takes to try each threshold and both its sides. 0 if there are none.
  std::int64_t rounds() const;
  /// The input, with elements at thresholds or beside them.
  Tensor draw(std::int64_t round, std::uint64_t seed) const;

 private:
  Tensor input_;
  /// The values to try: one list for each index of the last axis, or one for all.
  std::vector<std::vector<double>> choices_;
  std::vector<const std::string*> words_;
};

}  // namespace nodediff::inputs
