#include "engine/ir/nan.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/statistics.h"

namespace nodediff {

bool holds_nan(std::span<const Value> values) {
  return std::ranges::any_of(values, [](const Value& value) {
    if (!value.is_tensor() || !is_real(value.dtype())) return false;
    const Tensor tensor = value.tensor().dense();
    return has_nonfinite(tensor) && std::ranges::any_of(tensor.to_reals(), [](double x) { return std::isnan(x); });
  });
}

}  // namespace nodediff
