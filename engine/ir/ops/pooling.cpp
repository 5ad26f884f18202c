#include "engine/ir/ops/pooling.h"

#include <algorithm>

#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {
namespace {

TensorType pooled(const Operands& in, const Sliding& sliding) {
  const auto axes = sliding.resolve(in.shape(0));
  return {in.dtype(0), sliding_output(in.shape(0)[0], in.shape(0)[1], axes)};
}

}  // namespace

TensorTypes MaxPool::infer(const Operands& in) const {
  if (in.dtype(0) != DType::Int8 && in.dtype(0) != DType::UInt8) require_real(in, 0);
  const TensorType type = pooled(in, sliding);
  if (!has_indices) return {type};
  return {type, {DType::Int64, type.shape}};
}

TensorTypes AveragePool::infer(const Operands& in) const {
  require_real(in, 0);
  return {pooled(in, sliding)};
}

TensorTypes LpPool::infer(const Operands& in) const {
  require_real(in, 0);
  return {pooled(in, sliding)};
}

TensorTypes GlobalPool::infer(const Operands& in) {
  require_real(in, 0);
  require_rank(in, 0, 2);
  Shape shape = in.shape(0);
  std::fill(shape.begin() + 2, shape.end(), 1);
  return {{in.dtype(0), shape}};
}

Shape MaxUnpool::natural_shape(const Shape& input) const {
  auto axes = sliding.attributes(input, {});
  for (SlidingAxis& axis : axes)
    axis.output =
        element_count(Shape{axis.input, axis.stride}) - axis.stride + axis.kernel - axis.pad_begin - axis.pad_end;
  return sliding_output(input[0], input[1], axes);
}

TensorTypes MaxUnpool::infer(const Operands& in) const {
  require_real(in, 0);
  require_integer(in, 1);
  require(in.shape(1) == in.shape(0), "indices {} must have the shape of the input, {}", to_string(in.shape(1)),
          to_string(in.shape(0)));
  const Shape natural = natural_shape(in.shape(0));
  const Shape shape = in.has(2) ? list_or_empty(in, 2) : natural;
  require(shape.size() == natural.size(), "the output shape must have {} entries, not {}", natural.size(),
          shape.size());
  return {{in.dtype(0), shape}};
}

}  // namespace nodediff::op
