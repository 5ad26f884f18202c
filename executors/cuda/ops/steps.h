#pragma once

#include "executors/cuda/ops/arguments.h"

namespace nodediff::cuda {

/// The type in which steps compute.
inline constexpr DType kWide = DType::Float32;

/// For operators that are made of others. Each function queues kernels as part of a call, and takes tensors from the
/// host or the device.
class Steps {
 public:
  using Kind = op::Binary::Kind;

  explicit Steps(Call& call) : call_(call) {}

  /// An input that must be of a float type: as it is, and as float32. No tensor if it is absent.
  Tensor floats(std::size_t input) const;
  Tensor wide(std::size_t input) const { return cast(floats(input), kWide); }
  /// Sets an output, in this type, if the node has it.
  void give(std::size_t output, const Tensor& value, DType dtype) const;

  Tensor apply(const Op& op, const Values& inputs) const { return call_.apply(op, inputs, 1)[0]; }
  Tensor binary(Kind kind, const Tensor& a, const Tensor& b) const { return apply(op::Binary{kind}, {a, b}); }
  /// These two pass over a missing tensor.
  Tensor add(const Tensor& a, const Tensor& b) const { return a && b ? binary(Kind::Add, a, b) : a ? a : b; }
  Tensor cast(const Tensor& x, DType dtype) const;
  Tensor choose(const Tensor& condition, const Tensor& a, const Tensor& b) const;
  /// Over one axis, which stays, or over all, which leaves a scalar.
  Tensor reduce(op::Reduce::Kind kind, const Tensor& x, std::optional<Index> axis = {}) const;

  Tensor permute(const Tensor& x, const Shape& order) const;
  /// Moves the channels from axis 1 to the end, and back.
  Tensor channels_last(const Tensor& x) const;
  Tensor channels_first(const Tensor& x) const;
  Tensor expand(const Tensor& x, const Shape& shape) const;
  Tensor filled(DType dtype, const Shape& shape, double value) const;
  /// A negative axis counts from the end. No tensor gives none.
  Tensor slice(const Tensor& x, Index axis, Index begin, Index count) const;
  /// A slice of one position, without its axis.
  Tensor pick(const Tensor& x, Index axis, Index position) const;
  Tensor concat(const Values& parts, Index axis) const;
  /// Along a new axis.
  Tensor stack(Values parts, Index axis) const;

 private:
  Tensor copy(const Tensor& x, const Shape& extents, const Shape& strides, Index first) const;

  Call& call_;
};

Tensor scalar(DType dtype, double value);
/// An Int64 vector.
Tensor integers(const std::vector<Index>& values);

}  // namespace nodediff::cuda
