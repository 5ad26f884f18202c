#pragma once

#include "nodediff/tensor.h"

namespace nodediff {

/// A number format that hardware uses in place of the declared one.
enum class Narrow { None, Tf32, Float16, BFloat16 };

/// Significant bits.
int precision_of(Narrow narrow);

/// A real tensor with each element rounded to that format, to nearest or toward zero, in the same stored type. What
/// would overflow is left as it is.
Tensor narrowed(const Tensor& tensor, Narrow narrow, bool truncate = false);

}  // namespace nodediff
