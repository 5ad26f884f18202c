#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "engine/support/random.h"
#include "executors/cpu/call.h"

namespace nodediff::cpu {

/// One input position and its share of an interpolated value.
struct Tap {
  /// Stands for a constant beyond the edge.
  static constexpr std::int64_t kOutside = -1;
  std::int64_t index = 0;
  double weight = 1;
};

/// How far float32 arithmetic may move a coordinate, relative to its size.
inline constexpr double kCoordinateDoubt = 4 * 0x1p-24;

inline double linear_weight(double distance) { return std::fmax(0, 1 - std::fabs(distance)); }

/// Keys's cubic convolution kernel.
inline double cubic_weight(double distance, double a) {
  const double x = std::fabs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

/// The largest finite magnitude in each run of `plane` elements.
inline std::vector<double> largest_per_plane(std::span<const double> x, std::int64_t plane) {
  std::vector<double> largest(x.size() / plane);
  for (std::size_t i = 0; i < largest.size(); ++i) {
    for (const double value : x.subspan(i * plane, plane))
      largest[i] = std::isfinite(value) ? std::max(largest[i], std::fabs(value)) : largest[i];
  }
  return largest;
}

/// Whether a tap of no weight is multiplied at all, and whether an infinity is subtracted from itself on the way, is
/// the kernel's choice. So results that `touch` a NaN or infinity are left open, unless a tap with weight makes them
/// NaN.
inline void leave_touched_open(Call& call, std::span<const double> values, std::span<const double> touch) {
  if (call.rounding().shadow || call.rounding().values_only) return;
  std::vector<double> low(values.begin(), values.end());
  std::vector<double> high = low;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (touch[i] == 0 || std::isnan(values[i])) continue;
    low[i] = -std::numeric_limits<double>::infinity();
    high[i] = -low[i];
  }
  const DType stored = call.tensor(0).dtype();
  call.budget().low = Tensor::of_reals(stored, call.output_shape(), low);
  call.budget().high = Tensor::of_reals(stored, call.output_shape(), high);
}

/// Where two results are right, whether this evaluation is a shadow that takes the second.
inline bool takes_other_reading(const Rounding& rounding, std::uint64_t choice = 0) {
  return rounding.shadow && (rounding.direction != 0 ? rounding.direction > 0 : uniform(rounding.seed, choice) < 0.5);
}

}  // namespace nodediff::cpu
