#pragma once

#include "engine/ir/ops/sampling.h"
#include "executors/cuda/kernels/base.h"

namespace nodediff::cuda {

/// Resizes one axis. One item per output element.
struct Resample {
  static constexpr const char* kName = "resample";
  enum class Kind { HalfDown, HalfUp, Floor, Ceil, Linear, Cubic };
  Kind kind;
  Ref x;
  Ref y;
  Lines input;
  Index output;
  /// Output position p reads input position (p slope + offset) / divisor. Float64 keeps ties exact.
  double slope;
  double offset;
  double divisor;
  float coefficient;
  bool exclude_outside;

  NODEDIFF_DEVICE float weight(float distance) const {
    const float d = fabsf(distance);
    if (kind == Kind::Linear) return 1 - d;
    return d <= 1 ? ((coefficient + 2) * d - (coefficient + 3)) * d * d + 1 : coefficient * (d - 1) * (d - 2) * (d - 2);
  }

  NODEDIFF_DEVICE void operator()(Index i) const {
    Index outer = i;
    const Index inner = peel(outer, input.stride);
    const double at = (static_cast<double>(peel(outer, output)) * slope + offset) / divisor;
    const auto last = static_cast<double>(input.length - 1);
    const auto element = [&](double position) {
      return (outer * input.length + static_cast<Index>(fmin(fmax(position, 0.0), last))) * input.stride + inner;
    };
    if (kind < Kind::Linear) {
      const double nearest = kind == Kind::HalfDown ? ceil(at - 0.5)
                             : kind == Kind::HalfUp ? floor(at + 0.5)
                             : kind == Kind::Floor  ? floor(at)
                                                    : ceil(at);
      return store_bits(y, i, load_bits(x, element(nearest)));
    }
    const int reach = kind == Kind::Linear ? 1 : 2;
    float sum = 0;
    float weights = 0;
    for (int tap = 1 - reach; tap <= reach; ++tap) {
      const double position = floor(at) + tap;
      const float share = weight(static_cast<float>(position - at));
      if (share == 0 || (exclude_outside && (position < 0 || position > last))) continue;
      sum += share * load_float(x, element(position));
      weights += share;
    }
    store_float(y, i, exclude_outside ? sum / weights : sum);
  }
};

/// Reads an image at the points of a grid. One item per output element.
struct SampleGrid {
  static constexpr const char* kName = "sample-grid";
  static constexpr int kMostRank = 3;
  using Padding = op::GridSample::Padding;
  Padding padding;
  bool align_corners;
  /// Along each axis: 1 for the nearest pixel, 2 for a line and 4 for a cubic.
  int taps;
  Ref x;
  Ref grid;
  Ref y;
  Index channels;
  Index points;
  int rank;
  /// The innermost first, as a point's coordinates are.
  Index extents[kMostRank];

  /// Negative where the image is padded with zeros.
  NODEDIFF_DEVICE Index pixel(Index position, Index extent) const {
    if (position >= 0 && position < extent) return position;
    if (padding == Padding::Zeros) return -1;
    if (padding == Padding::Border || extent == 1) return position < 0 ? 0 : extent - 1;
    const Index period = align_corners ? 2 * extent - 2 : 2 * extent;
    const Index phase = (position % period + period) % period;
    return phase < extent ? phase : period - phase - (align_corners ? 0 : 1);
  }

  NODEDIFF_DEVICE void operator()(Index i) const {
    Index image = i;
    const Index own = peel(image, points);
    const Index point = image / channels * points + own;
    double centres[kMostRank] = {};
    Index plane = 1;
    Index corners = 1;
    for (int axis = 0; axis < rank; ++axis) {
      const double share = (static_cast<double>(load_float(grid, point * rank + axis)) + 1) / 2;
      if (share != share) return store_float(y, i, NAN);
      const auto extent = static_cast<double>(extents[axis]);
      centres[axis] = fmin(fmax(align_corners ? share * (extent - 1) : share * extent - 0.5, -0x1p50), 0x1p50);
      plane *= extents[axis];
      corners *= taps;
    }
    const Resample filter{.kind = taps == 2 ? Resample::Kind::Linear : Resample::Kind::Cubic, .coefficient = -0.75F};
    float sum = 0;
    for (Index corner = 0; corner < corners; ++corner) {
      Index rest = corner;
      Index offset = 0;
      Index stride = 1;
      float weight = 1;
      for (int axis = 0; axis < rank && offset >= 0; ++axis) {
        const Index step = peel(rest, taps) + 1 - taps / 2;
        const double position = taps == 1 ? rint(centres[axis]) : floor(centres[axis]) + static_cast<double>(step);
        if (taps > 1) weight *= filter.weight(static_cast<float>(position - centres[axis]));
        const Index at = pixel(static_cast<Index>(position), extents[axis]);
        offset = at < 0 ? -1 : offset + at * stride;
        stride *= extents[axis];
      }
      if (offset >= 0) sum += weight * load_float(x, image * plane + offset);
    }
    store_float(y, i, sum);
  }
};

}  // namespace nodediff::cuda
