#pragma once

#include <cstdint>
#include <span>

#include "executors/cpu/call.h"
#include "executors/cpu/product/multiplier.h"

namespace nodediff::cpu {

/// 0, stride, 2 stride, ... for `count` entries.
Offsets steps(std::int64_t count, std::int64_t stride);
/// Every sum of one of `outer` and one of `inner`, the latter varying fastest.
Offsets nest(const Offsets& outer, const Offsets& inner);
/// A real tensor in a type that a Factor can hold.
Tensor factor_data(const Tensor& tensor);

/// Fills the call's output and its budget.
void multiply(Product product, Call& call);

/// Fills `values`, and unless it is absent, the Float32 `squares` with the sums of the squares of some of the terms.
/// Gives the inverse of their share. The call's device does the work, if it has one that takes it.
double multiply_into(const Product& product, Pass::Kind kind, const Tensor& values, const Tensor& squares,
                     const Call& call);

}  // namespace nodediff::cpu
