#pragma once

#include "engine/ir/ops/elementwise.h"
#include "executors/cpu/call.h"
#include "executors/cpu/kernels/rearrange.h"

namespace nodediff::cpu {

/// Arithmetic on whole tensors, for a kernel that is made of other operators and takes its budget from theirs.
class Parts {
 public:
  explicit Parts(Call& call) : call_(call) {}

  /// An optional input: no tensor if it is absent.
  Tensor input(std::size_t input) const { return call_.has(input) ? call_.tensor(input) : Tensor(); }

  /// Either may be no tensor, which adds nothing.
  Tensor add(const Tensor& a, const Tensor& b) const;
  Tensor subtract(const Tensor& a, const Tensor& b) const;
  Tensor multiply(const Tensor& a, const Tensor& b) const;
  Tensor divide(const Tensor& a, const Tensor& b) const;
  Tensor scale(const Tensor& a, double factor) const;
  Tensor map(op::Unary::Kind kind, const Tensor& a) const;
  Tensor matmul(const Tensor& a, const Tensor& b) const;
  /// Drops those axes; with none it drops all.
  Tensor sum(const Tensor& a, const std::vector<std::int64_t>& axes = {}) const;

 private:
  Call& call_;
};

/// Float64 zeros that count as having the declared type of `like`.
Tensor wide_zeros(const Tensor& like, Shape shape);
/// The same with one element.
Tensor scalar_like(const Tensor& like, double value);

}  // namespace nodediff::cpu
