#include "engine/ir/ops/shape.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {
namespace {

/// ceil((limit - start) / delta), or 0 where that is negative.
double range_length(const Operands& in) {
  require(in.real(2) != 0, "delta must not be 0");
  if (is_integer(in.dtype(0))) {
    const __int128 delta = in.integer(2);
    const __int128 span = static_cast<__int128>(in.integer(1)) - in.integer(0);
    const __int128 length = (span + delta + (delta > 0 ? -1 : 1)) / delta;
    return length > 0 ? static_cast<double>(length) : 0;
  }
  // ONNX's own shape inference subtracts in the inputs' type and divides in float64.
  const double span = in.real(1) - in.real(0);
  const double length = std::ceil((in.dtype(0) == DType::Float64 ? span : static_cast<float>(span)) / in.real(2));
  return length < 0 ? 0 : length;
}

}  // namespace

Shape ShapeOf::extents(const Shape& input) const {
  const std::int64_t rank = std::ssize(input);
  const auto clamp = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  return {input.begin() + clamp(start), input.begin() + std::max(clamp(start), clamp(end))};
}

TensorTypes ShapeOf::infer(const Operands& in) const { return {{DType::Int64, {std::ssize(extents(in.shape(0)))}}}; }

TensorTypes Size::infer(const Operands& /*in*/) { return {{DType::Int64, {}}}; }

TensorTypes Reshape::infer(const Operands& in) const {
  require_integer(in, 1);
  const Shape asked = in.list(1);
  const auto check = [&](bool holds) {
    if (!holds) fail("cannot reshape {} to {}", to_string(in.shape(0)), to_string(asked));
  };
  Shape shape = asked;
  std::int64_t* open = nullptr;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == -1) {
      check(open == nullptr);
      open = &shape[axis];
      *open = 1;
    } else if (shape[axis] == 0 && !allow_zero) {
      check(axis < in.shape(0).size());
      shape[axis] = in.shape(0)[axis];
    }
  }
  if (open != nullptr) {
    const std::int64_t rest = element_count(shape);
    check(rest != 0);
    *open = in.tensor(0).size() / rest;
  }
  check(element_count(shape) == in.tensor(0).size());
  return {{in.dtype(0), shape}};
}

TensorTypes Flatten::infer(const Operands& in) const {
  const std::int64_t rank = in.rank(0);
  const std::int64_t split = axis == rank ? rank : resolve_axis(axis, rank);
  return {{in.dtype(0), {extent_of(in.shape(0), 0, split), extent_of(in.shape(0), split, rank)}}};
}

TensorTypes Squeeze::infer(const Operands& in) {
  const auto axes = resolve_axes(list_or_empty(in, 1), in.rank(0));
  Shape shape;
  for (std::int64_t axis = 0; axis < in.rank(0); ++axis) {
    const std::int64_t extent = in.shape(0)[axis];
    const bool dropped = axes.empty() ? extent == 1 : std::ranges::count(axes, axis) != 0;
    require(!dropped || extent == 1, "cannot squeeze axis {}, whose extent is {}", axis, extent);
    if (!dropped) shape.push_back(extent);
  }
  return {{in.dtype(0), shape}};
}

TensorTypes Unsqueeze::infer(const Operands& in) {
  require_integer(in, 1);
  const std::int64_t rank = in.rank(0) + in.tensor(1).size();
  require(rank <= std::int64_t{kMaxRank}, "rank {} is above the limit of {}", rank, kMaxRank);
  const auto axes = resolve_axes(in.list(1), rank);
  Shape shape;
  auto next = in.shape(0).begin();
  for (std::int64_t axis = 0; axis < rank; ++axis) shape.push_back(std::ranges::count(axes, axis) != 0 ? 1 : *next++);
  return {{in.dtype(0), shape}};
}

TensorTypes ConstantOfShape::infer(const Operands& in) const {
  require_integer(in, 0);
  require(value.size() == 1, "the value must have one element, not {}", value.size());
  return {{value.dtype(), in.list(0)}};
}

TensorTypes Range::infer(const Operands& in) {
  require_numeric(in, 0);
  require_same_type(in, 0, 3);
  const double length = range_length(in);
  require(length < 0x1p53, "a range cannot have {} elements", length);
  return {{in.dtype(0), {static_cast<std::int64_t>(length)}}};
}

TensorTypes EyeLike::infer(const Operands& in) const {
  require_rank(in, 0, 2, 2);
  return {{dtype == DType::Undefined ? in.dtype(0) : dtype, in.shape(0)}};
}

}  // namespace nodediff::op
