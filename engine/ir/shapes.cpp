#include "engine/ir/shapes.h"

#include <algorithm>

#include "engine/support/text.h"

namespace nodediff {

std::int64_t resolve_axis(std::int64_t axis, std::int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

std::vector<std::int64_t> resolve_axes(std::vector<std::int64_t> axes, std::int64_t rank) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = resolve_axis(*axis, rank);
    require(std::find(axes.begin(), axis, *axis) == axis, "axis {} is named twice", *axis);
  }
  return axes;
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& extent = result[result.size() - shorter.size() + axis];
    if (shorter[axis] == 1 || shorter[axis] == extent) continue;
    if (extent != 1) fail("shapes {} and {} do not broadcast", to_string(a), to_string(b));
    extent = shorter[axis];
  }
  return result;
}

void require_broadcasts_to(const Shape& from, const Shape& to) {
  if (broadcast(from, to) != to) fail("shape {} does not broadcast to {}", to_string(from), to_string(to));
}

std::int64_t extent_of(const Shape& shape, std::int64_t begin, std::int64_t end) {
  return begin >= end ? 1 : element_count(std::span(shape).subspan(begin, end - begin));
}

void require_same_type(const Operands& in, std::size_t begin, std::size_t end) {
  for (std::size_t input = begin + 1; input < std::min(end, in.size()); ++input) {
    if (!in.has(input) || in.dtype(input) == in.dtype(begin)) continue;
    fail("inputs {} and {} must have one type, but are {} and {}", begin, input, name_of(in.dtype(begin)),
         name_of(in.dtype(input)));
  }
}

void require_rank(const Operands& in, std::size_t input, std::int64_t least, std::int64_t most) {
  if (in.rank(input) >= least && in.rank(input) <= most) return;
  const bool low = in.rank(input) < least;
  fail("input {} must have rank {}{}, but is {}", input, low ? least : most,
       least == most ? ""
       : low         ? " or more"
                     : " or less",
       describe(in.tensor(input)));
}

}  // namespace nodediff
