#pragma once

#include "engine/ir/ops/sliding.h"
#include "executors/cuda/kernels/base.h"

namespace nodediff::cuda {

/// The three spatial axes of a convolution or pool. With fewer, the first ones have extent 1.
struct Volume {
  op::SlidingAxis depth;
  op::SlidingAxis height;
  op::SlidingAxis width;

  NODEDIFF_DEVICE Index inputs() const { return depth.input * height.input * width.input; }
  NODEDIFF_DEVICE Index outputs() const { return depth.output * height.output * width.output; }
  NODEDIFF_DEVICE Index taps() const { return depth.kernel * height.kernel * width.kernel; }
};

/// The taps of one window along one axis.
struct Taps {
  /// The input positions are begin, begin + dilation, ... below end.
  Index begin;
  Index end;
  /// How many taps lie in the input or its padding.
  Index padded;

  NODEDIFF_DEVICE Taps(const op::SlidingAxis& axis, Index position) {
    const Index first = position * axis.stride - axis.pad_begin;
    const Index reach = first + (axis.kernel - 1) * axis.dilation + 1;
    const Index limit = axis.input + axis.pad_end;
    begin = first >= 0 ? first : first + (axis.dilation - 1 - first) / axis.dilation * axis.dilation;
    end = reach < axis.input ? reach : axis.input;
    padded = reach <= limit ? axis.kernel : (limit - first + axis.dilation - 1) / axis.dilation;
  }
};

/// One item per output element.
struct Pool {
  static constexpr const char* kName = "pool";
  enum class Kind { Max, Average, AverageWithPadding };
  Kind kind;
  Ref x;
  Ref y;
  /// Optional.
  Ref indices;
  bool column_major;
  Volume volume;

  NODEDIFF_DEVICE void operator()(Index i) const {
    const Volume& v = volume;
    Index plane = i;
    const Taps across(v.width, peel(plane, v.width.output));
    const Taps down(v.height, peel(plane, v.height.output));
    const Taps deep(v.depth, peel(plane, v.depth.output));
    float result = kind == Kind::Max ? -INFINITY : 0;
    Index winner = -1;
    Index count = 0;
    for (Index d = deep.begin; d < deep.end; d += v.depth.dilation) {
      for (Index h = down.begin; h < down.end; h += v.height.dilation) {
        for (Index w = across.begin; w < across.end; w += v.width.dilation, ++count) {
          const Index at = plane * v.inputs() + (d * v.height.input + h) * v.width.input + w;
          const float value = x.is_float() ? load_float(x, at) : static_cast<float>(load_integer(x, at));
          if (kind != Kind::Max) {
            result += value;
          } else if (count == 0 || value > result || (is_nan(value) && !is_nan(result))) {
            result = value;
            winner = column_major ? plane * v.inputs() + (w * v.height.input + h) * v.depth.input + d : at;
          }
        }
      }
    }
    if (kind == Kind::AverageWithPadding) count = deep.padded * down.padded * across.padded;
    if (kind != Kind::Max) result /= static_cast<float>(count);
    y.is_float() ? store_float(y, i, result) : store_truncated(y, i, result);
    if (indices) store_bits(indices, i, winner);
  }
};

/// Lays the windows of one image out as a matrix [channels x taps, count], for output positions from `first` on.
/// One item per element of the matrix.
struct Unfold {
  static constexpr const char* kName = "unfold";
  Ref x;
  Ref columns;
  Volume volume;
  Index first;
  Index count;

  NODEDIFF_DEVICE void operator()(Index i) const {
    Index row = i;
    Index position = first + peel(row, count);
    Index offset = 0;
    Index stride = 1;
    bool inside = true;
    const auto step = [&](const op::SlidingAxis& axis) {
      const Index at =
          peel(position, axis.output) * axis.stride + peel(row, axis.kernel) * axis.dilation - axis.pad_begin;
      inside = inside && at >= 0 && at < axis.input;
      offset += at * stride;
      stride *= axis.input;
    };
    step(volume.width);
    step(volume.height);
    step(volume.depth);
    store_bits(columns, i, inside ? load_bits(x, row * stride + offset) : 0);
  }
};

/// Ends a transposed convolution: each element of one output image gathers its terms from a float32 matrix
/// [channels x taps, input positions].
struct Fold {
  static constexpr const char* kName = "fold";
  Ref columns;
  /// Optional.
  Ref bias;
  Ref y;
  Volume volume;

  /// The input position whose tap reaches this output position, or a negative number.
  NODEDIFF_DEVICE static Index source(const op::SlidingAxis& axis, Index position, Index tap) {
    Index at = position + axis.pad_begin - tap * axis.dilation;
    return at >= 0 && peel(at, axis.stride) == 0 && at < axis.input ? at : -1;
  }

  NODEDIFF_DEVICE void operator()(Index i) const {
    const Volume& v = volume;
    Index channel = i;
    const Index across = peel(channel, v.width.output);
    const Index down = peel(channel, v.height.output);
    const Index deep = peel(channel, v.depth.output);
    float sum = 0;
    for (Index p = 0; p < v.depth.kernel; ++p) {
      const Index d = source(v.depth, deep, p);
      for (Index q = 0; d >= 0 && q < v.height.kernel; ++q) {
        const Index h = source(v.height, down, q);
        for (Index r = 0; h >= 0 && r < v.width.kernel; ++r) {
          const Index w = source(v.width, across, r);
          const Index row = channel * v.taps() + (p * v.height.kernel + q) * v.width.kernel + r;
          if (w >= 0) sum += columns.at<float>(row * v.inputs() + (d * v.height.input + h) * v.width.input + w);
        }
      }
    }
    store_float(y, i, bias ? sum + load_float(bias, channel) : sum);
  }
};

}  // namespace nodediff::cuda
