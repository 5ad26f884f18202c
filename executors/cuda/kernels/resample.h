#pragma once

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

}  // namespace nodediff::cuda
