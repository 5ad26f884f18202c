#include <algorithm>
#include <cmath>

#include "engine/ir/elements.h"
#include "engine/ir/ops/sampling.h"
#include "engine/ir/shapes.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "executors/cpu/call.h"
#include "executors/cpu/kernels/interpolation.h"

namespace nodediff::cpu {
namespace {

using op::GridSample;
using op::Interpolation;

std::int64_t padded(const GridSample& op, double position, std::int64_t extent) {
  const auto last = static_cast<double>(extent - 1);
  if (op.padding == GridSample::Padding::Zeros && (position < 0 || position > last)) return Tap::kOutside;
  if (op.padding == GridSample::Padding::Reflection && extent > 1) {
    const double mirror = op.align_corners ? 0 : -0.5;
    const double range = last - 2 * mirror;
    const double phase = std::fmod(std::fabs(position - mirror), 2 * range);
    position = mirror + (phase > range ? 2 * range - phase : phase);
  }
  return static_cast<std::int64_t>(std::clamp(position, 0.0, last));
}

/// For Nearest these are the right pixel, with weight 1, and any other that is right too, with weight 0.
void axis_taps(const GridSample& op, double normalised, std::int64_t extent, std::vector<Tap>& taps) {
  const auto length = static_cast<double>(extent);
  const double at = std::clamp(
      op.align_corners ? (normalised + 1) / 2 * (length - 1) : ((normalised + 1) * length - 1) / 2, -0x1p50, 0x1p50);
  taps.clear();
  if (std::isnan(at)) {
    taps.push_back({0, at});
  } else if (op.mode == Interpolation::Nearest) {
    const double nearest = std::nearbyint(at);
    taps.push_back({padded(op, nearest, extent), 1});
    // Beyond the edge, a tie depends on whether the coordinate is reflected before or after it is rounded.
    const bool reflected = op.padding == GridSample::Padding::Reflection && (at < 0 || at > length - 1);
    const double from_tie = 0.5 - std::fabs(at - nearest);
    if ((from_tie > 0 || reflected) && from_tie <= kCoordinateDoubt * (length + std::fabs(at)))
      taps.push_back({padded(op, at > nearest ? nearest + 1 : nearest - 1, extent), 0});
  } else {
    const int reach = op.mode == Interpolation::Cubic ? 2 : 1;
    for (int step = 1 - reach; step <= reach; ++step) {
      const double position = std::floor(at) + step;
      taps.push_back({padded(op, position, extent),
                      reach == 2 ? cubic_weight(position - at, -0.75) : linear_weight(position - at)});
    }
  }
}

/// The taps of one grid point, as offsets into an image of `shape`.
std::vector<Tap> point_taps(const GridSample& op, std::span<const double> point, const Shape& shape) {
  std::vector<Tap> taps{{}};
  std::vector<Tap> along;
  std::vector<Tap> product;
  for (std::size_t axis = 2; axis < shape.size(); ++axis) {
    axis_taps(op, point[shape.size() - 1 - axis], shape[axis], along);
    product.clear();
    for (const Tap& outer : taps) {
      for (const Tap& inner : along) {
        const bool outside = outer.index == Tap::kOutside || inner.index == Tap::kOutside;
        product.push_back(
            {outside ? Tap::kOutside : outer.index * shape[axis] + inner.index, outer.weight * inner.weight});
      }
    }
    std::swap(taps, product);
  }
  return taps;
}

void grid_sample(const GridSample& op, Call& call) {
  const Shape& shape = call.shape(0);
  const std::int64_t rank = call.rank(0) - 2;
  if (rank > 8) unsupported("the reference samples at most 8 spatial axes");
  const std::int64_t plane = extent_of(shape, 2, rank + 2);
  const std::int64_t points = extent_of(call.shape(1), 1, rank + 1);
  const auto x = call.reals(0);
  const auto grid = call.reals(1);
  const std::span<double> y = call.real_output();
  const bool nearest = op.mode == Interpolation::Nearest;
  const std::span<double> scales = nearest ? std::span<double>() : call.scales();
  const Tensor low = nearest ? Tensor(DType::Float64, call.output_shape()) : Tensor();
  const Tensor high = nearest ? Tensor(DType::Float64, call.output_shape()) : Tensor();
  const std::vector<double> largest = largest_per_plane(x, plane);
  std::vector<double> touch(y.size());

  parallel_for(shape[0] * points, 256, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t p = begin; p < end; ++p) {
      const auto point = grid.subspan(p * rank, rank);
      const std::vector<Tap> taps = point_taps(op, point, shape);
      double extents = 0;
      for (std::int64_t axis = 0; axis < rank; ++axis) {
        const double reach = op.padding == GridSample::Padding::Reflection ? std::fmax(1, std::fabs(point[axis])) : 1;
        extents += static_cast<double>(shape[rank + 1 - axis]) * reach + 4;
      }
      const bool other = nearest && takes_other_reading(call.rounding(), p);
      for (std::int64_t image = p / points * shape[1]; image < (p / points + 1) * shape[1]; ++image) {
        const std::int64_t i = image * points + p % points;
        const auto value = [&](const Tap& tap) {
          return tap.index == Tap::kOutside ? 0 : x[image * plane + tap.index];
        };
        if (!nearest) {
          for (const Tap& tap : taps) {
            y[i] += tap.weight == 0 ? 0 : tap.weight * value(tap);
            if (!std::isfinite(value(tap))) touch[i] = 1;
          }
          scales[i] = extents * largest[image];
          continue;
        }
        y[i] = value(other ? taps.back() : taps.front());
        low.span<double>()[i] = value(std::ranges::min(taps, {}, value));
        high.span<double>()[i] = value(std::ranges::max(taps, {}, value));
      }
    }
  });
  if (std::ranges::count(touch, 1) > 0) leave_touched_open(call, y, touch);
  if (!nearest) return;
  call.budget() = {};
  const DType stored = call.tensor(0).dtype();
  if (!call.rounding().shadow && !std::ranges::equal(low.span<double>(), high.span<double>()))
    call.budget() = {.low = convert(low, stored), .high = convert(high, stored)};
}

void affine_grid(const op::AffineGrid& op, Call& call) {
  const Shape& shape = call.output_shape();
  const std::int64_t rank = shape.back();
  const auto theta = call.reals(0);
  const std::span<double> grid = call.real_output();
  const std::span<double> scales = call.scales();
  for (std::int64_t i = 0; i < std::ssize(grid); ++i) {
    const Shape at = unravel(i, shape);
    const auto row = theta.subspan((at[0] * rank + at.back()) * (rank + 1), rank + 1);
    grid[i] = row[rank];
    scales[i] = std::fabs(row[rank]);
    for (std::int64_t k = 0; k < rank; ++k) {
      const auto position = static_cast<double>(at[rank - k]);
      const auto extent = static_cast<double>(shape[rank - k]);
      grid[i] +=
          row[k] * (op.align_corners ? 2 * position / std::max(extent - 1, 1.0) - 1 : (2 * position + 1) / extent - 1);
      scales[i] += std::fabs(row[k]);
    }
  }
}

const Kernels kKernels{kernel(grid_sample), kernel(affine_grid)};

}  // namespace
}  // namespace nodediff::cpu
