#include "executors/cpu/kernels/parts.h"

#include "engine/ir/ops/linear.h"
#include "engine/ir/ops/reduction.h"

namespace nodediff::cpu {

using Kind = op::Binary::Kind;

Tensor Parts::add(const Tensor& a, const Tensor& b) const {
  if (!a || !b) return a ? a : b;
  return call_.apply(op::Binary{Kind::Add}, {a, b});
}

Tensor Parts::subtract(const Tensor& a, const Tensor& b) const { return call_.apply(op::Binary{Kind::Sub}, {a, b}); }
Tensor Parts::multiply(const Tensor& a, const Tensor& b) const { return call_.apply(op::Binary{Kind::Mul}, {a, b}); }
Tensor Parts::divide(const Tensor& a, const Tensor& b) const { return call_.apply(op::Binary{Kind::Div}, {a, b}); }
Tensor Parts::scale(const Tensor& a, double factor) const {
  return factor == 1 ? a : multiply(a, scalar_like(a, factor));
}
Tensor Parts::map(op::Unary::Kind kind, const Tensor& a) const { return call_.apply(op::Unary{kind}, {a}); }
Tensor Parts::matmul(const Tensor& a, const Tensor& b) const { return call_.apply(op::MatMul{}, {a, b}); }

Tensor Parts::sum(const Tensor& a, const std::vector<std::int64_t>& axes) const {
  return call_.apply(op::Reduce{.keep_dims = false}, {a, Tensor::of_integers(DType::Int64, {std::ssize(axes)}, axes)});
}

Tensor wide_zeros(const Tensor& like, Shape shape) {
  return Tensor::zeros(DType::Float64, std::move(shape)).declared_as(like.declared());
}

Tensor scalar_like(const Tensor& like, double value) {
  return Tensor::of_reals(DType::Float64, {}, {value}).declared_as(like.declared());
}

}  // namespace nodediff::cpu
