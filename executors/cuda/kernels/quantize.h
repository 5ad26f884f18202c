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

/// Dequantises a matrix of packed codes, block by block along its rows. One item per code.
struct Unpack {
  static constexpr const char* kName = "unpack";
  /// Rows of bytes, each with its first code in its lowest bits.
  struct Packed {
    Ref bytes;
    Index pitch;
  };
  Packed codes;
  Ref scales;
  /// Optional; real ones are not packed.
  Packed zeros;
  Ref y;
  Index depth;
  Index block;
  Index blocks;
  int bits;

  NODEDIFF_DEVICE float code(const Packed& from, Index row, Index position) const {
    const Index bit = position * bits;
    return static_cast<float>(from.bytes.at<std::uint8_t>(row * from.pitch + bit / 8) >> bit % 8 & ((1 << bits) - 1));
  }

  NODEDIFF_DEVICE void operator()(Index i) const {
    Index row = i;
    const Index position = peel(row, depth);
    Index own = position;
    peel(own, block);
    const float zero = !zeros.bytes             ? static_cast<float>(1 << (bits - 1))
                       : zeros.bytes.is_float() ? load_float(zeros.bytes, row * blocks + own)
                                                : code(zeros, row, own);
    store_float(y, i, (code(codes, row, position) - zero) * load_float(scales, row * blocks + own));
  }
};

}  // namespace nodediff::cuda
