#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "nodediff/dtype.h"

// The bit patterns of the real types narrower than float32.

namespace nodediff {

void decode_small_floats(DType dtype, const std::byte* from, std::span<double> to);
/// For Float16 and BFloat16.
void decode_halves(DType dtype, const std::byte* from, std::span<float> to);
/// Rounds once, to nearest with ties to even.
void encode_small_floats(DType dtype, std::span<const double> from, std::byte* to);

enum class Float16Code : std::uint16_t {};
enum class BFloat16Code : std::uint16_t {};

/// Exact, and without branches or subnormal arithmetic, so that a loop over it vectorises.
[[gnu::always_inline]] inline float widened(Float16Code code) {
  const auto bits = static_cast<std::uint32_t>(code);
  const auto magnitude = static_cast<std::int32_t>((bits & 0x7fffU) << 13U);
  const std::int32_t rebias = (127 - 15) << 23;
  const auto as_normal = std::bit_cast<float>(magnitude + rebias + (magnitude >= (31 << 23) ? rebias : 0));
  const float size = as_normal < 0x1p-14F ? 2 * as_normal - 0x1p-14F : as_normal;
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(size) | (bits >> 15U << 31U));
}

[[gnu::always_inline]] inline float widened(BFloat16Code code) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(code) << 16U);
}

}  // namespace nodediff
