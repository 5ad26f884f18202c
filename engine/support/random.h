#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace nodediff {

/// 64 well-mixed bits from a seed and a counter. Random values keyed by position do not depend on thread order.
constexpr std::uint64_t mix(std::uint64_t seed, std::uint64_t counter) {
  std::uint64_t z = seed + (counter + 1) * 0x9e3779b97f4a7c15U;
  z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9U;
  z = (z ^ (z >> 27U)) * 0x94d049bb133111ebU;
  return z ^ (z >> 31U);
}

constexpr std::uint64_t mix(std::uint64_t seed, std::string_view name) {
  for (const char letter : name) seed = mix(seed, static_cast<unsigned char>(letter));
  return seed;
}

/// In [0, 1).
constexpr double uniform(std::uint64_t seed, std::uint64_t counter) {
  return static_cast<double>(mix(seed, counter) >> 11U) * 0x1p-53;
}

inline double normal(std::uint64_t seed, std::uint64_t counter) {
  const double radius = std::sqrt(-2 * std::log(1 - uniform(seed, 2 * counter)));
  return radius * std::cos(2 * std::numbers::pi * uniform(seed, 2 * counter + 1));
}

/// +1 or -1, from 32-bit arithmetic that vectorises.
constexpr float random_sign(std::uint32_t seed, std::uint32_t counter) {
  std::uint32_t z = (counter + seed) * 0x9e3779b1U;
  z = (z ^ (z >> 15U) ^ seed) * 0x85ebca6bU;
  z = (z ^ (z >> 13U)) * 0xc2b2ae35U;
  return static_cast<std::int32_t>(z) < 0 ? -1.0F : 1.0F;
}

}  // namespace nodediff
