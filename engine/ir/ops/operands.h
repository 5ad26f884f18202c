#pragma once

#include "nodediff/op.h"

// Checks of one input that several families' shape rules share. Each throws Error.

namespace nodediff::op {

void require_real(const Operands& in, std::size_t input);
/// Real, integer or Bool.
void require_numeric(const Operands& in, std::size_t input);
void require_integer(const Operands& in, std::size_t input);
/// An input that is present has one element.
void require_scalar(const Operands& in, std::size_t input);

/// The elements of an integer input, or none if it is absent.
std::vector<std::int64_t> list_or_empty(const Operands& in, std::size_t input);

}  // namespace nodediff::op
