#include "engine/ir/ops/movement.h"

#include <algorithm>

#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {
namespace {

/// No tensor is larger, so sums of a few such numbers cannot overflow.
constexpr std::int64_t kLargestExtent = std::int64_t{1} << 56;

std::int64_t product(std::int64_t a, std::int64_t b) { return element_count(Shape{a, b}); }

SliceAxis slice_axis(std::int64_t extent, std::int64_t start, std::int64_t end, std::int64_t step) {
  require(step != 0, "a step must not be 0");
  if (extent == 0) return {};
  step = std::clamp(step, -extent, extent);
  const std::int64_t last = step > 0 ? extent : extent - 1;
  start = std::clamp<std::int64_t>(start < 0 ? start + extent : start, 0, last);
  end = std::clamp<std::int64_t>(end < 0 ? end + extent : end, step > 0 ? 0 : -1, last);
  const std::int64_t count = (end - start + step + (step > 0 ? -1 : 1)) / step;
  if (count <= 0) return {};
  return {start, count == 1 ? 1 : step, count};
}

}  // namespace

std::vector<std::int64_t> Transpose::resolve(std::int64_t rank) const {
  require(permutation.empty() || std::ssize(permutation) == rank, "a permutation of {} axes does not suit rank {}",
          permutation.size(), rank);
  auto axes = axes_or_first(permutation, rank, rank);
  if (permutation.empty()) std::ranges::reverse(axes);
  return axes;
}

TensorTypes Transpose::infer(const Operands& in) const {
  Shape shape;
  for (const std::int64_t axis : resolve(in.rank(0))) shape.push_back(in.shape(0)[axis]);
  return {{in.dtype(0), shape}};
}

TensorTypes Concat::infer(const Operands& in) const {
  require_same_type(in, 0, in.size());
  Shape shape = in.shape(0);
  const std::int64_t along = resolve_axis(axis, in.rank(0));
  for (std::size_t input = 1; input < in.size(); ++input) {
    Shape part = in.shape(input);
    if (part.size() == shape.size()) part[along] = shape[along] += part[along];
    if (part != shape || shape[along] > kLargestExtent)
      fail("cannot join {} and {} along axis {}", to_string(in.shape(0)), to_string(in.shape(input)), along);
  }
  return {{in.dtype(0), shape}};
}

TensorTypes Split::infer(const Operands& in) const {
  const std::int64_t along = resolve_axis(axis, in.rank(0));
  const auto parts = static_cast<std::int64_t>(in.output_count());
  const std::int64_t extent = in.shape(0)[along];
  const Shape sizes = list_or_empty(in, 1);
  require(parts > 0, "there are no outputs");
  if (sizes.empty()) {
    require(uneven || extent % parts == 0, "an extent of {} does not split into {} equal parts", extent, parts);
  } else {
    require(std::ssize(sizes) == parts, "{} sizes do not suit {} outputs", sizes.size(), parts);
  }
  TensorTypes types(parts, in.type(0));
  std::int64_t rest = extent;
  for (std::int64_t part = 0; part < parts; ++part) {
    const std::int64_t size = sizes.empty() ? std::min(rest, (extent + parts - 1) / parts) : sizes[part];
    if (size < 0 || size > rest || (part == parts - 1 && size != rest))
      fail("sizes {} do not make up an extent of {}", to_string(sizes), extent);
    types[part].shape[along] = size;
    rest -= size;
  }
  return types;
}

std::vector<SliceAxis> Slice::resolve(const Operands& in) {
  require_integer(in, 1);
  require_integer(in, 2);
  const auto starts = in.list(1);
  const auto ends = in.list(2);
  const auto axes = axes_or_first(list_or_empty(in, 3), starts.size(), in.rank(0));
  const auto steps = list_or_empty(in, 4);
  require(
      ends.size() == starts.size() && axes.size() == starts.size() && (steps.empty() || steps.size() == starts.size()),
      "starts, ends, axes and steps must have one length");
  std::vector<SliceAxis> slices;
  for (const std::int64_t extent : in.shape(0)) slices.push_back({.count = extent});
  for (std::size_t i = 0; i < axes.size(); ++i)
    slices[axes[i]] = slice_axis(in.shape(0)[axes[i]], starts[i], ends[i], steps.empty() ? 1 : steps[i]);
  return slices;
}

TensorTypes Slice::infer(const Operands& in) {
  Shape shape;
  for (const SliceAxis& axis : resolve(in)) shape.push_back(axis.count);
  return {{in.dtype(0), shape}};
}

TensorTypes Expand::infer(const Operands& in) {
  require_integer(in, 1);
  return {{in.dtype(0), broadcast(in.shape(0), in.list(1))}};
}

TensorTypes Tile::infer(const Operands& in) {
  require_integer(in, 1);
  Shape shape = in.list(1);
  require(std::ssize(shape) == in.rank(0), "{} repeats do not suit rank {}", shape.size(), in.rank(0));
  for (std::size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = product(shape[axis], in.shape(0)[axis]);
  return {{in.dtype(0), shape}};
}

std::vector<std::pair<std::int64_t, std::int64_t>> Pad::resolve(const Operands& in) {
  require_integer(in, 1);
  const auto amounts = in.list(1);
  const auto axes = axes_or_first(list_or_empty(in, 3), in.has(3) && amounts.empty() ? 0 : in.rank(0), in.rank(0));
  require(amounts.size() == 2 * axes.size(), "pads must have {} entries, not {}", 2 * axes.size(), amounts.size());
  for (const std::int64_t amount : amounts)
    require(amount >= -kLargestExtent && amount <= kLargestExtent, "a pad of {} is out of range", amount);
  std::vector<std::pair<std::int64_t, std::int64_t>> pads(in.rank(0));
  for (std::size_t i = 0; i < axes.size(); ++i) pads[axes[i]] = {amounts[i], amounts[axes.size() + i]};
  return pads;
}

TensorTypes Pad::infer(const Operands& in) const {
  if (mode == Mode::Constant && in.has(2) && in.tensor(2).size() != 0) {
    require_scalar(in, 2);
    require(in.dtype(2) == in.dtype(0) || in.dtype(2) == DType::Float32, "input 2 must have the type of input 0");
  }
  const auto pads = resolve(in);
  Shape shape = in.shape(0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto [before, after] = pads[axis];
    const std::int64_t kept = shape[axis] + std::min<std::int64_t>(before, 0) + std::min<std::int64_t>(after, 0);
    shape[axis] += before + after;
    require(shape[axis] >= 0, "pads {} and {} crop more than axis {} holds", before, after, axis);
    require(mode == Mode::Constant || kept > 0 || shape[axis] == 0, "axis {} has no elements to pad with", axis);
  }
  return {{in.dtype(0), shape}};
}

TensorTypes CenterCropPad::infer(const Operands& in) const {
  require_integer(in, 1);
  const auto changed = axes_or_first(axes, in.rank(0), in.rank(0));
  const auto extents = in.list(1);
  require(extents.size() == changed.size(), "the shape must have {} entries, not {}", changed.size(), extents.size());
  Shape shape = in.shape(0);
  for (std::size_t i = 0; i < changed.size(); ++i) shape[changed[i]] = extents[i];
  return {{in.dtype(0), shape}};
}

TensorTypes Trilu::infer(const Operands& in) {
  require_rank(in, 0, 2);
  require_scalar(in, 1);
  return {in.type(0)};
}

TensorTypes DepthToSpace::infer(const Operands& in) const {
  require_rank(in, 0, 4, 4);
  const Shape& x = in.shape(0);
  require(block > 0 && x[1] % product(block, block) == 0, "blocks of {} by {} do not divide {} channels", block, block,
          x[1]);
  return {{in.dtype(0), {x[0], x[1] / block / block, product(x[2], block), product(x[3], block)}}};
}

TensorTypes SpaceToDepth::infer(const Operands& in) const {
  require_rank(in, 0, 4, 4);
  const Shape& x = in.shape(0);
  require(block > 0 && x[2] % block == 0 && x[3] % block == 0, "blocks of {} do not divide {} by {}", block, x[2],
          x[3]);
  return {{in.dtype(0), {x[0], product(x[1], product(block, block)), x[2] / block, x[3] / block}}};
}

TensorTypes ReverseSequence::infer(const Operands& in) const {
  require_rank(in, 0, 2);
  require_integer(in, 1);
  require(time_axis == 0 || time_axis == 1, "the time axis must be 0 or 1, not {}", time_axis);
  const std::int64_t batch = in.shape(0)[1 - time_axis];
  require(in.shape(1) == Shape{batch}, "the lengths must have shape [{}], not {}", batch, to_string(in.shape(1)));
  for (const std::int64_t length : in.list(1))
    require(length >= 0 && length <= in.shape(0)[time_axis], "a length of {} is out of range", length);
  return {in.type(0)};
}

}  // namespace nodediff::op
