#include "executors/cuda/ops/steps.h"

#include "engine/ir/ops/cast.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::cuda {

Tensor scalar(DType dtype, double value) {
  return is_real(dtype) ? Tensor::of_reals(dtype, {}, {value})
                        : Tensor::of_integers(dtype, {}, {static_cast<Index>(value)});
}

Tensor integers(const std::vector<Index>& values) {
  return Tensor::of_integers(DType::Int64, {std::ssize(values)}, values);
}

Tensor Steps::floats(std::size_t input) const {
  float_input(call_, input);
  return call_.on_device(input);
}

void Steps::give(std::size_t output, const Tensor& value, DType dtype) const {
  if (call_.wants(output)) call_.give(output, cast(value, dtype));
}

Tensor Steps::cast(const Tensor& x, DType dtype) const {
  return !x || x.dtype() == dtype ? x : apply(op::Cast{dtype}, {x});
}

Tensor Steps::choose(const Tensor& condition, const Tensor& a, const Tensor& b) const {
  return apply(op::Where{}, {condition, a, b});
}

Tensor Steps::reduce(op::Reduce::Kind kind, const Tensor& x, std::optional<Index> axis) const {
  return axis ? apply(op::Reduce{kind}, {x, integers({*axis})}) : apply(op::Reduce{kind}, {x}).reshaped({});
}

Tensor Steps::copy(const Tensor& x, const Shape& extents, const Shape& strides, Index first) const {
  Tensor y = call_.temporary(x.dtype(), extents);
  if (y.size() > 0)
    call_.launch(y.size(), Copy{call_.constant(x) + first, ref_of(y), make_walk(extents, strides, y.strides())});
  return y;
}

Tensor Steps::permute(const Tensor& x, const Shape& order) const { return apply(op::Transpose{order}, {x}); }

Tensor Steps::channels_last(const Tensor& x) const {
  Shape order = spatial_axes(x.rank());
  order.insert(order.begin(), 0);
  order.push_back(1);
  return permute(x, order);
}

Tensor Steps::channels_first(const Tensor& x) const {
  Shape order{0, x.rank() - 1};
  for (Index axis = 1; axis + 1 < x.rank(); ++axis) order.push_back(axis);
  return permute(x, order);
}

Tensor Steps::expand(const Tensor& x, const Shape& shape) const {
  require_broadcasts_to(x.shape(), shape);
  return x.shape() == shape ? x : copy(x, shape, broadcast_strides(x.shape(), shape), 0);
}

Tensor Steps::filled(DType dtype, const Shape& shape, double value) const {
  return copy(scalar(dtype, value), shape, {}, 0);
}

Tensor Steps::slice(const Tensor& x, Index axis, Index begin, Index count) const {
  if (!x) return x;
  axis = resolve_axis(axis, x.rank());
  Shape extents = x.shape();
  require(begin >= 0 && count >= 0 && begin + count <= extents[axis], "{} has no positions {} to {} along axis {}",
          describe(x), begin, begin + count, axis);
  if (count == extents[axis]) return x;
  const Shape strides = dense_strides(extents);
  extents[axis] = count;
  return copy(x, extents, strides, begin * strides[axis]);
}

Tensor Steps::pick(const Tensor& x, Index axis, Index position) const {
  if (!x) return x;
  Shape shape = x.shape();
  shape.erase(shape.begin() + resolve_axis(axis, x.rank()));
  return slice(x, axis, position, 1).reshaped(shape);
}

Tensor Steps::concat(const Values& parts, Index axis) const { return apply(op::Concat{axis}, parts); }

Tensor Steps::stack(Values parts, Index axis) const {
  for (Value& part : parts) {
    Shape shape = part.tensor().shape();
    shape.insert(shape.begin() + resolve_axis(axis, std::ssize(shape) + 1), 1);
    part = part.tensor().reshaped(shape);
  }
  return concat(parts, axis);
}

}  // namespace nodediff::cuda
