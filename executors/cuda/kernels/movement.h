#pragma once

#include "engine/ir/ops/indexing.h"
#include "engine/ir/ops/movement.h"
#include "executors/cuda/kernels/base.h"

// Kernels that move elements by their width. Unless it says otherwise, each has one item per output element.

namespace nodediff::cuda {

struct Copy {
  static constexpr const char* kName = "copy";
  Ref from;
  Ref to;
  Walk walk;

  NODEDIFF_DEVICE void operator()(Index i) const {
    const Walk::Offsets at = walk(i);
    store_bits(to, at.b, load_bits(from, at.a));
  }
};

struct Pad {
  static constexpr const char* kName = "pad";
  using Mode = op::Pad::Mode;
  struct Axis {
    /// Of the input, once it is cropped.
    Index extent;
    Index stride;
    Index before;
    Index output;
  };
  Mode mode;
  Ref x;
  /// Optional.
  Ref value;
  Ref y;
  int rank;
  Axis axes[kMostAxes];

  /// Negative where the constant applies.
  NODEDIFF_DEVICE Index source(Index position, Index extent) const {
    if (position >= 0 && position < extent) return position;
    if (mode == Mode::Constant || extent == 0) return -1;
    if (mode == Mode::Edge || extent == 1) return position < 0 ? 0 : extent - 1;
    const Index period = mode == Mode::Wrap ? extent : 2 * extent - 2;
    const Index phase = (position % period + period) % period;
    return phase < extent ? phase : period - phase;
  }

  NODEDIFF_DEVICE void operator()(Index i) const {
    Index offset = 0;
    Index rest = i;
    for (int k = rank - 1; k >= 0; --k) {
      const Index position = source(peel(rest, axes[k].output) - axes[k].before, axes[k].extent);
      if (position < 0) {
        if (value && value.dtype != y.dtype) return store_float(y, i, load_float(value, 0));
        return store_bits(y, i, value ? load_bits(value, 0) : 0);
      }
      offset += position * axes[k].stride;
    }
    store_bits(y, i, load_bits(x, offset));
  }
};

struct Triangle {
  static constexpr const char* kName = "triangle";
  Ref x;
  Ref y;
  Index rows;
  Index columns;
  Index diagonal;
  bool upper;

  NODEDIFF_DEVICE void operator()(Index i) const {
    Index rest = i;
    const Index column = peel(rest, columns);
    const Index distance = column - peel(rest, rows);
    store_bits(y, i, (upper ? distance >= diagonal : distance <= diagonal) ? load_bits(x, i) : 0);
  }
};

/// Indices that a model supplies. One that is out of range is counted, and reads as 0.
struct Indices {
  Ref values;
  Counter* out_of_range;

  /// `extent` is not 0.
  NODEDIFF_DEVICE Index operator()(Index i, Index extent) const {
    const Index index = load_integer(values, i);
    if (index >= -extent && index < extent) return index < 0 ? index + extent : index;
    count_up(out_of_range);
    return 0;
  }
};

struct Gather {
  static constexpr const char* kName = "gather";
  Ref x;
  Indices indices;
  Ref y;
  Lines axis;
  Index index_count;

  NODEDIFF_DEVICE void operator()(Index i) const {
    Index outer = i;
    const Index inner = peel(outer, axis.stride);
    const Index position = indices(peel(outer, index_count), axis.length);
    store_bits(y, i, load_bits(x, (outer * axis.length + position) * axis.stride + inner));
  }
};

struct GatherElements {
  static constexpr const char* kName = "gather-elements";
  Ref x;
  Indices indices;
  Ref y;
  Lines axis;
  /// Into X, with no stride along the axis.
  Walk walk;

  NODEDIFF_DEVICE void operator()(Index i) const {
    store_bits(y, i, load_bits(x, walk(i).a + indices(i, axis.length) * axis.stride));
  }
};

/// Tuples of indices, each of which names a slice of a dense tensor.
struct Tuples {
  Indices indices;
  Index slice;
  int length;
  Index extents[kMostAxes];

  NODEDIFF_DEVICE Index start(Index batch, Index tuple) const {
    Index offset = batch;
    for (int k = 0; k < length; ++k) offset = offset * extents[k] + indices(tuple * length + k, extents[k]);
    return offset * slice;
  }
};

struct GatherSlices {
  static constexpr const char* kName = "gather-slices";
  Ref x;
  Tuples tuples;
  Ref y;
  Index tuples_per_batch;

  NODEDIFF_DEVICE void operator()(Index i) const {
    Index tuple = i;
    const Index inner = peel(tuple, tuples.slice);
    store_bits(y, i, load_bits(x, tuples.start(tuple / tuples_per_batch, tuple) + inner));
  }
};

/// Applies updates to Y. The updates that can meet in an element belong to one item, so they apply in order.
struct Updates {
  using Reduction = op::ScatterReduction;
  Reduction reduction;
  Ref values;
  Ref y;

  NODEDIFF_DEVICE void apply(Index from, Index to) const {
    if (reduction == Reduction::None) return store_bits(y, to, load_bits(values, from));
    if (y.is_float()) {
      const float a = load_float(y, to);
      const float b = load_float(values, from);
      return store_float(y, to,
                         reduction == Reduction::Add   ? a + b
                         : reduction == Reduction::Mul ? a * b
                         : reduction == Reduction::Max ? larger(a, b)
                                                       : smaller(a, b));
    }
    const std::uint64_t a = load_integer(y, to);
    const std::uint64_t b = load_integer(values, from);
    store_bits(y, to,
               reduction == Reduction::Add                                    ? a + b
               : reduction == Reduction::Mul                                  ? a * b
               : integer_less(y.dtype, a, b) == (reduction == Reduction::Min) ? a
                                                                              : b);
  }
};

/// One item per line of the updates.
struct ScatterElements {
  static constexpr const char* kName = "scatter-elements";
  Updates updates;
  Indices indices;
  Lines from;
  Lines to;
  /// From an update to its line of Y.
  Walk walk;

  NODEDIFF_DEVICE void operator()(Index line) const {
    const Index first = from.start(line);
    const Index base = walk(first).a;
    for (Index k = 0, at = first; k < from.length; ++k, at += from.stride) {
      updates.apply(at, base + indices(at, to.length) * to.stride);
    }
  }
};

/// One item per position in a slice.
struct ScatterSlices {
  static constexpr const char* kName = "scatter-slices";
  Updates updates;
  Tuples tuples;
  Index tuple_count;

  NODEDIFF_DEVICE void operator()(Index inner) const {
    for (Index tuple = 0; tuple < tuple_count; ++tuple) {
      updates.apply(tuple * tuples.slice + inner, tuples.start(0, tuple) + inner);
    }
  }
};

}  // namespace nodediff::cuda
