#include "engine/ir/ops/reduction.h"

#include <algorithm>

#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {
namespace {

Shape reduced_shape(Shape shape, const std::vector<std::int64_t>& ascending_axes, bool keep_dims) {
  for (auto axis = ascending_axes.rbegin(); axis != ascending_axes.rend(); ++axis) {
    shape[*axis] = 1;
    if (!keep_dims) shape.erase(shape.begin() + *axis);
  }
  return shape;
}

}  // namespace

std::vector<std::int64_t> Reduce::resolve(const Operands& in) const {
  auto axes = axes_or_first(list_or_empty(in, 1), empty_means_none ? 0 : in.rank(0), in.rank(0));
  std::ranges::sort(axes);
  return axes;
}

TensorTypes Reduce::infer(const Operands& in) const {
  require_numeric(in, 0);
  return {{in.dtype(0), reduced_shape(in.shape(0), resolve(in), keep_dims)}};
}

TensorTypes ArgExtreme::infer(const Operands& in) const {
  require_numeric(in, 0);
  const std::int64_t along = resolve_axis(axis, in.rank(0));
  const Shape shape = reduced_shape(in.shape(0), {along}, keep_dims);
  require(in.shape(0)[along] > 0 || element_count(shape) == 0, "axis {} has no elements to choose from", along);
  return {{DType::Int64, shape}};
}

TensorTypes TopK::infer(const Operands& in) const {
  require_numeric(in, 0);
  require_integer(in, 1);
  Shape shape = in.shape(0);
  std::int64_t& extent = shape[resolve_axis(axis, in.rank(0))];
  const std::int64_t count = in.integer(1);
  require(count >= 0 && count <= extent, "cannot take the top {} of {} elements", count, extent);
  extent = count;
  return {{in.dtype(0), shape}, {DType::Int64, shape}};
}

TensorTypes Cumulative::infer(const Operands& in) {
  require_numeric(in, 0);
  require_integer(in, 1);
  resolve_axis(in.integer(1), in.rank(0));
  return {in.type(0)};
}

TensorTypes Hardmax::infer(const Operands& in) const {
  require_real(in, 0);
  resolve_axis(axis, in.rank(0));
  return {in.type(0)};
}

}  // namespace nodediff::op
