#include "executors/cuda/ops/arguments.h"

#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::cuda {

bool is_float(DType dtype) { return dtype == DType::Float32 || is_half(dtype); }

bool is_whole(DType dtype) { return dtype == DType::Bool || (is_integer(dtype) && bits_of(dtype) >= 8); }

Ref float_input(Call& call, std::size_t index) {
  if (call.has(index) && !is_float(call.dtype(index))) {
    unsupported("there is no device kernel for {} input", name_of(call.dtype(index)));
  }
  return call.input(index);
}

Ref number_input(Call& call, std::size_t index) {
  return call.has(index) && is_whole(call.dtype(index)) ? call.input(index) : float_input(call, index);
}

Shape broadcast_strides(const Shape& from, const Shape& to) {
  Shape strides(to.size());
  Index stride = 1;
  for (std::size_t back = 1; back <= std::min(from.size(), to.size()); ++back) {
    const Index extent = from[from.size() - back];
    if (extent != 1) strides[to.size() - back] = stride;
    stride *= extent;
  }
  return strides;
}

Walk make_walk(const Shape& extents, const Shape& a, const Shape& b, const Shape& c) {
  Walk walk;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const Index extent = extents[axis];
    if (extent == 1) continue;
    const auto pick = [&](const Shape& strides) { return strides.empty() ? 0 : strides[axis]; };
    const Walk::Offsets step{pick(a), pick(b), pick(c)};
    const Walk::Offsets& outer = walk.strides[std::max(walk.rank - 1, 0)];
    if (walk.rank > 0 && outer.a == step.a * extent && outer.b == step.b * extent && outer.c == step.c * extent) {
      walk.extents[walk.rank - 1] *= extent;
    } else {
      if (walk.rank == kMostAxes) unsupported("device kernels follow at most {} separate axes", kMostAxes);
      walk.extents[walk.rank++] = extent;
    }
    walk.strides[walk.rank - 1] = step;
  }
  return walk;
}

Walk broadcast_walk(const Call& call, std::size_t first, std::size_t count) {
  const auto strides = [&](std::size_t k) {
    return k < count && call.has(first + k) ? broadcast_strides(call.shape(first + k), call.output_shape()) : Shape{};
  };
  return make_walk(call.output_shape(), strides(0), strides(1), strides(2));
}

Walk channel_walk(const Call& call) {
  const Lines channels = lines_of(call.output_shape(), 1);
  const Shape extents{call.output_shape()[0], channels.length, channels.stride};
  return make_walk(extents, {0, 1, 0}, dense_strides(extents));
}

Lines lines_of(const Shape& shape, std::int64_t axis, bool flatten) {
  const std::int64_t along = resolve_axis(axis, std::ssize(shape));
  const Index rest = extent_of(shape, along + 1, std::ssize(shape));
  return flatten ? Lines{shape[along] * rest, 1} : Lines{shape[along], rest};
}

Volume volume_of(const std::vector<op::SlidingAxis>& axes) {
  if (axes.size() > 3) unsupported("device kernels slide over at most 3 axes, not {}", axes.size());
  const auto from_end = [&](std::size_t back) {
    return back <= axes.size() ? axes[axes.size() - back] : op::SlidingAxis{};
  };
  return {from_end(3), from_end(2), from_end(1)};
}

std::vector<std::int64_t> spatial_axes(std::int64_t rank) {
  std::vector<std::int64_t> axes;
  for (std::int64_t axis = 2; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace nodediff::cuda
