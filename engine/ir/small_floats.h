#pragma once

#include <cstddef>
#include <span>

#include "nodediff/dtype.h"

// The bit patterns of the real types narrower than float32.

namespace nodediff {

void decode_small_floats(DType dtype, const std::byte* from, std::span<double> to);
/// Rounds once, to nearest with ties to even.
void encode_small_floats(DType dtype, std::span<const double> from, std::byte* to);

}  // namespace nodediff
