#include "engine/ir/ops/indexing.h"

#include <algorithm>

#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {
namespace {

/// Each index stands for one element of the data: its own position, but for one axis.
void require_element_indices(const Operands& in, std::int64_t axis) {
  require_integer(in, 1);
  require_rank(in, 1, in.rank(0), in.rank(0));
  const std::int64_t along = resolve_axis(axis, in.rank(0));
  for (std::int64_t other = 0; other < in.rank(0); ++other) {
    if (other != along && in.shape(1)[other] > in.shape(0)[other])
      fail("indices {} are larger than data {} on axis {}", to_string(in.shape(1)), to_string(in.shape(0)), other);
  }
}

/// The shape of the slices that rows of coordinates select.
Shape selected_shape(const Operands& in, std::int64_t batch_dims) {
  require_integer(in, 1);
  const Shape& data = in.shape(0);
  const Shape& indices = in.shape(1);
  if (batch_dims < 0 || batch_dims >= std::min(in.rank(0), in.rank(1)) || indices.back() > in.rank(0) - batch_dims ||
      !std::equal(data.begin(), data.begin() + batch_dims, indices.begin())) {
    fail("indices {} do not suit data {} with {} batch axes", to_string(indices), to_string(data), batch_dims);
  }
  Shape shape(indices.begin(), indices.end() - 1);
  shape.insert(shape.end(), data.begin() + batch_dims + indices.back(), data.end());
  return shape;
}

void require_updates(const Operands& in, const Shape& shape) {
  if (in.dtype(2) == in.dtype(0) && in.shape(2) == shape) return;
  fail("the updates must be {}{}, not {}", name_of(in.dtype(0)), to_string(shape), describe(in.tensor(2)));
}

}  // namespace

TensorTypes Gather::infer(const Operands& in) const {
  require_integer(in, 1);
  Shape shape = in.shape(0);
  const auto at = shape.erase(shape.begin() + resolve_axis(axis, in.rank(0)));
  shape.insert(at, in.shape(1).begin(), in.shape(1).end());
  return {{in.dtype(0), shape}};
}

TensorTypes GatherElements::infer(const Operands& in) const {
  require_element_indices(in, axis);
  return {{in.dtype(0), in.shape(1)}};
}

TensorTypes GatherND::infer(const Operands& in) const { return {{in.dtype(0), selected_shape(in, batch_dims)}}; }

TensorTypes ScatterElements::infer(const Operands& in) const {
  require_element_indices(in, axis);
  require_updates(in, in.shape(1));
  return {in.type(0)};
}

TensorTypes ScatterND::infer(const Operands& in) {
  require_updates(in, selected_shape(in, 0));
  return {in.type(0)};
}

TensorTypes OneHot::infer(const Operands& in) const {
  require_numeric(in, 0);
  require(in.integer(1) > 0, "the depth must be positive, not {}", in.integer(1));
  require(in.tensor(2).size() == 2, "the values must be a pair, not {}", describe(in.tensor(2)));
  Shape shape = in.shape(0);
  shape.insert(shape.begin() + resolve_axis(axis, in.rank(0) + 1), in.integer(1));
  return {{in.dtype(2), shape}};
}

}  // namespace nodediff::op
