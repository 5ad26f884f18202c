#pragma once

#include "executors/cuda/kernels/block.h"

namespace nodediff::cuda {

/// One pass of a stable merge sort of the positions along each line, in which NaN is the largest value. Each element
/// finds its place by a search of the run that its own merges with. One item per element.
struct Merge {
  static constexpr const char* kName = "merge";
  Ref x;
  /// Int64 positions, sorted in runs of `run`. Absent in the first pass.
  Ref from;
  Ref to;
  Lines lines;
  Index run;
  bool descending;

  NODEDIFF_DEVICE bool is_less(Index a, Index b) const {
    if (!x.is_float()) return integer_less(x.dtype, load_integer(x, a), load_integer(x, b));
    const float u = load_float(x, a);
    const float v = load_float(x, b);
    return is_nan(v) ? !is_nan(u) : u < v;
  }

  NODEDIFF_DEVICE void operator()(Index i) const {
    Index line = i;
    const Index k = peel(line, lines.length);
    const Index start = lines.start(line);
    const auto element = [&](Index position) { return start + position * lines.stride; };
    const auto entry = [&](Index place) { return from ? from.at<Index>(element(place)) : place; };
    const Index own = entry(k);
    const Index other_run = (k & ~(run - 1)) ^ run;
    Index low = other_run;
    Index high = other_run + run < lines.length ? other_run + run : lines.length;
    while (low < high) {
      const Index middle = (low + high) / 2;
      const Index other = entry(middle);
      const Index early = element(other < own ? other : own);
      const Index late = element(other < own ? own : other);
      const bool swapped = is_less(descending ? early : late, descending ? late : early);
      if ((other < own) != swapped) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    to.at<Index>(element((k & ~run) + low - other_run)) = own;
  }
};

/// Non-maximum suppression. One block per batch item and class.
struct Suppress {
  static constexpr const char* kName = "suppress";
  using Shared = int;
  struct Extent {
    float low;
    float high;
  };
  Ref boxes;
  Ref scores;
  /// The boxes of each list, best first.
  Ref order;
  /// Starts as zeros. Each list gets the numbers of the boxes that it keeps, counted from 1.
  Ref kept;
  Index classes;
  Index count;
  Index most;
  float overlap;
  bool bounded;
  float least_score;
  bool centred;

  /// Never fused with a later addition, which would move overlaps that lie on the threshold.
  NODEDIFF_DEVICE static float area(float a, float b) {
#ifdef __CUDACC__
    return __fmul_rn(a, b);
#else
    return a * b;
#endif
  }

  NODEDIFF_DEVICE Extent extent(Index box, Index axis) const {
    const float a = load_float(boxes, 4 * box + axis);
    const float b = load_float(boxes, 4 * box + axis + 2);
    return centred ? Extent{a - b / 2, a + b / 2} : Extent{smaller(a, b), larger(a, b)};
  }

  NODEDIFF_DEVICE bool collide(Index a, Index b) const {
    const Extent ay = extent(a, 0);
    const Extent ax = extent(a, 1);
    const Extent by = extent(b, 0);
    const Extent bx = extent(b, 1);
    const float height = smaller(ay.high, by.high) - larger(ay.low, by.low);
    const float width = smaller(ax.high, bx.high) - larger(ax.low, bx.low);
    const float common = height > 0 && width > 0 ? area(height, width) : 0;
    const float both = area(ay.high - ay.low, ax.high - ax.low) + area(by.high - by.low, bx.high - bx.low);
    return common > 0 && common / (both - common) > overlap;
  }

  NODEDIFF_DEVICE void operator()(Block& block, Index list) const {
    const Index first_box = list / classes * count;
    Index* const own = &kept.at<Index>(list * count);
    for (Index place = 0, taken = 0; place < count && taken < most; ++place) {
      const Index box = order.at<Index>(list * count + place);
      const float score = load_float(scores, list * count + box);
      if (is_nan(score) || (bounded && !(score > least_score))) continue;
      const auto hides = [&](Index k) { return collide(first_box + box, first_box + own[k] - 1) ? 1 : 0; };
      if (block.fold(taken, 0, hides, [](int a, int b) { return a | b; }) != 0) continue;
      block.once([&] { own[taken] = box + 1; });
      ++taken;
    }
  }
};

}  // namespace nodediff::cuda
