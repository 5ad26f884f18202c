#include "engine/reference/equality.h"

#include <cmath>
#include <vector>

#include "engine/ir/ops/elementwise.h"
#include "engine/ir/ops/indexing.h"
#include "engine/ir/shapes.h"

namespace nodediff {
namespace {

/// The elements of a tensor as broadcasting repeats them. An empty one gives zeros.
std::vector<double> repeated(const Tensor& tensor, const Shape& shape) {
  const Tensor from = tensor ? tensor.dense() : Tensor::zeros(DType::Float32, {});
  Shape strides(shape.size());
  const std::size_t lead = shape.size() - from.shape().size();
  for (std::size_t axis = 0; axis < from.shape().size(); ++axis)
    strides[lead + axis] = from.shape()[axis] == 1 ? 0 : from.strides()[axis];
  return Tensor(from.dtype(), shape, strides, from.offset(), from.storage()).dense().to_reals();
}

}  // namespace

bool tests_equality(const Node& node) {
  const auto* binary = node.op.get_if<op::Binary>();
  return (binary != nullptr && binary->kind == op::Binary::Kind::Equal) || node.op.traits().cast == DType::Bool ||
         node.op.get_if<op::NonZero>() != nullptr;
}

Tensor tipped_for_equality(const Node& node, const Values& operands, std::span<const Tensor> reaches, int direction) {
  const Tensor& first = operands[0].tensor();
  const bool paired = node.op.get_if<op::Binary>() != nullptr;
  const Shape shape = paired ? broadcast(first.shape(), operands[1].tensor().shape()) : first.shape();
  std::vector<double> values = repeated(first, shape);
  const std::vector<double> targets = repeated(paired ? operands[1].tensor() : Tensor(), shape);
  const std::vector<double> own = repeated(reaches[0], shape);
  const std::vector<double> other = repeated(paired ? reaches[1] : Tensor(), shape);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double reach = own[i] + other[i];
    if (!std::isfinite(reach)) continue;
    if (values[i] == targets[i]) {
      if (direction <= 0) values[i] += reach;
    } else if (direction >= 0 && std::fabs(values[i] - targets[i]) <= reach) {
      values[i] = targets[i];
    }
  }
  const DType carrier = is_half(first.dtype()) ? DType::Float32 : first.dtype();
  return Tensor::of_reals(carrier, shape, values).declared_as(first.declared());
}

}  // namespace nodediff
