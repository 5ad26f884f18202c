#include "executors/cpu/kernels/rearrange.h"

#include <algorithm>

#include "engine/ir/elements.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::cpu {
namespace {

Tensor copy_of_view(const Tensor& base, Shape shape, Shape strides, std::int64_t offset) {
  if (element_count(shape) == 0) return zeros_like(base, std::move(shape));
  const Tensor view(base.dtype(), std::move(shape), std::move(strides), base.offset() + offset, base.storage());
  return view.dense().declared_as(base.declared());
}

}  // namespace

Tensor sliced(const Tensor& tensor, std::int64_t axis, std::int64_t begin, std::int64_t count) {
  axis = resolve_axis(axis, tensor.rank());
  Shape shape = tensor.shape();
  if (begin < 0 || count < 0 || count > shape[axis] - begin)
    fail("{} has no {} positions from {} along axis {}", describe(tensor), count, begin, axis);
  shape[axis] = count;
  return copy_of_view(tensor, shape, tensor.strides(), begin * tensor.strides()[axis]);
}

Tensor picked(const Tensor& tensor, std::int64_t axis, std::int64_t position) {
  Shape shape = tensor.shape();
  shape.erase(shape.begin() + resolve_axis(axis, tensor.rank()));
  return sliced(tensor, axis, position, 1).reshaped(shape);
}

Tensor transposed(const Tensor& tensor, const std::vector<std::int64_t>& permutation) {
  if (std::ssize(permutation) != tensor.rank()) fail("{} must have rank {}", describe(tensor), permutation.size());
  Shape shape;
  Shape strides;
  for (const std::int64_t axis : permutation) {
    shape.push_back(tensor.shape()[axis]);
    strides.push_back(tensor.strides()[axis]);
  }
  return copy_of_view(tensor, shape, strides, 0);
}

Tensor expanded(const Tensor& tensor, const Shape& shape) {
  require_broadcasts_to(tensor.shape(), shape);
  Shape strides(shape.size() - tensor.rank());
  for (std::int64_t axis = 0; axis < tensor.rank(); ++axis)
    strides.push_back(tensor.shape()[axis] == 1 ? 0 : tensor.strides()[axis]);
  return copy_of_view(tensor, shape, strides, 0);
}

Tensor concatenated(const std::vector<Tensor>& tensors, std::int64_t axis) {
  require(!tensors.empty(), "there is nothing to concatenate");
  const Tensor& first = tensors[0];
  axis = resolve_axis(axis, first.rank());
  Shape shape = first.shape();
  shape[axis] = 0;
  DType stored = first.dtype();
  for (const Tensor& tensor : tensors) {
    Shape others = tensor.shape();
    if (tensor.rank() == first.rank()) others[axis] = shape[axis];
    if (others != shape || tensor.declared() != first.declared())
      fail("{} and {} cannot be joined along axis {}", describe(first), describe(tensor), axis);
    shape[axis] += tensor.shape()[axis];
    if (width_of(tensor.dtype()) > width_of(stored)) stored = tensor.dtype();
  }
  const Tensor result(stored, shape);
  const std::int64_t rows = result.size() == 0 ? 0 : extent_of(shape, 0, axis);
  std::size_t offset = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.size() == 0) continue;
    const Tensor part = convert(tensor.dense(), stored);
    const std::size_t run = part.byte_size() / rows;
    const std::size_t pitch = result.byte_size() / rows;
    for (std::int64_t row = 0; row < rows; ++row)
      std::copy_n(part.bytes() + row * run, run, result.bytes() + row * pitch + offset);
    offset += run;
  }
  return result.declared_as(first.declared());
}

Tensor stacked(std::vector<Tensor> tensors, std::int64_t axis) {
  for (Tensor& tensor : tensors) {
    Shape shape = tensor.shape();
    shape.insert(shape.begin() + resolve_axis(axis, tensor.rank() + 1), 1);
    tensor = tensor.reshaped(shape);
  }
  return concatenated(tensors, axis);
}

Tensor zeros_like(const Tensor& like, Shape shape) {
  return Tensor::zeros(like.dtype(), std::move(shape)).declared_as(like.declared());
}

}  // namespace nodediff::cpu
