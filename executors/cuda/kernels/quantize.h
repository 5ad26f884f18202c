#pragma once

#include "executors/cuda/kernels/base.h"

namespace nodediff::cuda {

/// Quantises to an integer type, or dequantises from one. One item per element.
struct Quantize {
  static constexpr const char* kName = "quantize";
  Ref x;
  Ref scale;
  /// Optional.
  Ref zero_point;
  Ref y;
  Lines axis;
  /// 0 for one scale per position along the axis.
  Index block;
  double lowest;
  double highest;

  NODEDIFF_DEVICE void operator()(Index i) const {
    Index outer = i;
    const Index inner = peel(outer, axis.stride);
    Index at = peel(outer, axis.length);
    if (block > 0) at = (outer * ((axis.length - 1) / block + 1) + at / block) * axis.stride + inner;
    const std::int64_t zero = zero_point ? load_integer(zero_point, at) : 0;
    if (y.is_float()) return store_float(y, i, static_cast<float>(load_integer(x, i) - zero) * load_float(scale, at));
    const double level = rintf(load_float(x, i) / load_float(scale, at)) + static_cast<double>(zero);
    store_truncated(y, i, fmin(fmax(level, lowest), highest));
  }
};

}  // namespace nodediff::cuda
