#pragma once

#include "nodediff/op.h"

// Checks of one input that several families' shape rules share. Each throws Error.

namespace nodediff::op {

void require_real(const Operands& in, std::size_t input);
/// Real, integer or Bool.
void require_numeric(const Operands& in, std::size_t input);
void require_integer(const Operands& in, std::size_t input);
void require_shape(const Operands& in, std::size_t input, const Shape& shape);
/// An input that is present has one element.
void require_scalar(const Operands& in, std::size_t input);

/// The elements of an integer input, or none if it is absent.
std::vector<std::int64_t> list_or_empty(const Operands& in, std::size_t input);
/// The given axes counted from the front, or else the first `count`.
std::vector<std::int64_t> axes_or_first(std::vector<std::int64_t> axes, std::size_t count, std::int64_t rank);

}  // namespace nodediff::op
