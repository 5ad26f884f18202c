#include "engine/ir/small_floats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "engine/support/parallel.h"

namespace nodediff {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A sign bit, then an exponent, then `mantissa` bits.
struct Format {
  unsigned mantissa;
  std::uint64_t bias;
  std::uint64_t sign;
  /// The code of the largest finite value, and the codes that stand for what lies beyond it and for NaN.
  std::uint64_t largest;
  std::uint64_t overflow;
  std::uint64_t nan;

  bool has_infinity() const { return overflow != nan && overflow != largest; }
  /// The code of negative zero means NaN.
  bool has_one_zero() const { return nan == sign && overflow == sign; }
};

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::Float16:
      return {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00};
    case DType::BFloat16:
      return {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0};
    case DType::Float8E4M3FN:
      return {3, 7, 0x80, 0x7e, 0x7f, 0x7f};
    case DType::Float8E4M3FNUZ:
      return {3, 8, 0x80, 0x7f, 0x80, 0x80};
    case DType::Float8E5M2:
      return {2, 15, 0x80, 0x7b, 0x7c, 0x7e};
    case DType::Float8E5M2FNUZ:
      return {2, 16, 0x80, 0x7f, 0x80, 0x80};
    default:
      return {1, 1, 0x8, 0x7, 0x7, 0x8};
  }
}

double power_of_two(std::uint64_t biased_exponent) { return std::bit_cast<double>(biased_exponent << 52U); }

void decode(const Format format, const std::uint8_t* from, std::span<double> to) {
  const unsigned shift = 52 - format.mantissa;
  const std::uint64_t rebias = (1023 - format.bias) << 52U;
  const double least_normal = power_of_two(1024 - format.bias);
  const auto infinity = static_cast<std::int64_t>(format.has_infinity() ? format.overflow : ~0ULL);
  const auto stolen = static_cast<std::int64_t>(format.has_one_zero() ? format.sign : ~0ULL);
  for (std::size_t i = 0; i < to.size(); ++i) {
    const std::int64_t code = from[i];
    const std::int64_t magnitude = code & static_cast<std::int64_t>(format.sign - 1);
    const auto as_normal = std::bit_cast<double>((static_cast<std::uint64_t>(magnitude) << shift) + rebias);
    double value = as_normal < least_normal ? 2 * as_normal - least_normal : as_normal;
    value = magnitude > static_cast<std::int64_t>(format.largest) ? kNan : value;
    value = magnitude == infinity ? kInfinity : value;
    value = code == stolen ? kNan : value;
    to[i] = code != magnitude ? -value : value;
  }
}

template <class Code>
[[gnu::always_inline]] inline void encode(const Format format, std::span<const double> from, Code* to) {
  const unsigned shift = 52 - format.mantissa;
  const std::uint64_t rebias = (1023 - format.bias) << 52U;
  const double least_normal = power_of_two(1024 - format.bias);
  // Adding this leaves a subnormal's code in the low bits, rounded by the hardware.
  const double aligner = power_of_two(1024 - format.bias + shift);
  const std::uint64_t zero_sign = format.has_one_zero() ? 0 : format.sign;
  for (std::size_t i = 0; i < from.size(); ++i) {
    const double magnitude = std::fabs(from[i]);
    const auto bits = std::bit_cast<std::uint64_t>(magnitude);
    const std::uint64_t normal = (bits - rebias + (1ULL << (shift - 1)) - 1 + ((bits >> shift) & 1U)) >> shift;
    const auto subnormal = std::bit_cast<std::uint64_t>(magnitude + aligner) - std::bit_cast<std::uint64_t>(aligner);
    std::uint64_t code = magnitude < least_normal ? subnormal : normal;
    code = static_cast<std::int64_t>(code) > static_cast<std::int64_t>(format.largest) ? format.overflow : code;
    code = magnitude != magnitude ? format.nan : code;
    const std::uint64_t sign = code == 0 ? zero_sign : format.sign;
    to[i] = static_cast<Code>(std::bit_cast<std::int64_t>(from[i]) < 0 ? code | sign : code);
  }
}

template <class Code, class T>
NODEDIFF_VECTORISED void widen_halves(const std::byte* from, std::span<T> to) {
  const auto* codes = reinterpret_cast<const Code*>(from);
  for (std::size_t i = 0; i < to.size(); ++i) to[i] = widened(codes[i]);
}

NODEDIFF_VECTORISED void encode_halves(Format format, std::span<const double> from, std::uint16_t* to) {
  encode(format, from, to);
}

// The processor's own conversions of float16, which compilers do not vectorise. They take whole vectors, and give the
// count of elements that they did.
#if defined(__x86_64__) && !defined(__clang__)
#define NODEDIFF_F16C
constexpr std::size_t kLanes = 4;
using Codes [[gnu::vector_size(16)]] = std::int16_t;
using Floats [[gnu::vector_size(16)]] = float;
using Doubles [[gnu::vector_size(32)]] = double;
using Bits [[gnu::vector_size(32)]] = std::uint64_t;
using Pair [[gnu::vector_size(16)]] = std::uint64_t;

[[gnu::target("avx2,f16c")]] std::size_t decode_with_f16c(const std::byte* from, std::span<double> to) {
  std::size_t done = 0;
  for (; done + kLanes <= to.size(); done += kLanes) {
    std::uint64_t codes = 0;
    std::memcpy(&codes, from + 2 * done, sizeof codes);
    const auto values = __builtin_convertvector(__builtin_ia32_vcvtph2ps(std::bit_cast<Codes>(Pair{codes})), Doubles);
    std::memcpy(&to[done], &values, sizeof values);
  }
  return done;
}

[[gnu::target("avx2,f16c")]] std::size_t decode_with_f16c(const std::byte* from, std::span<float> to) {
  std::size_t done = 0;
  for (; done + 2 * kLanes <= to.size(); done += 2 * kLanes) {
    Codes codes;
    std::memcpy(&codes, from + 2 * done, sizeof codes);
    const auto values = __builtin_ia32_vcvtph2ps256(codes);
    std::memcpy(&to[done], &values, sizeof values);
  }
  return done;
}

[[gnu::target("avx2,f16c")]] std::size_t encode_with_f16c(std::span<const double> from, std::byte* to) {
  // What float32 has no room for sets its last bit, so that the second rounding is the only one.
  constexpr std::uint64_t kLost = (1U << 29U) - 1;
  std::size_t done = 0;
  for (; done + kLanes <= from.size(); done += kLanes) {
    Doubles values;
    std::memcpy(&values, &from[done], sizeof values);
    const auto bits = reinterpret_cast<Bits>(values);
    const Bits nans = (bits & 1ULL << 63U) | std::bit_cast<std::uint64_t>(kNan);
    const Bits sticky = values == values ? (bits | ((bits & kLost) + kLost)) & ~kLost : nans;
    const Codes codes = __builtin_ia32_vcvtps2ph(__builtin_convertvector(reinterpret_cast<Doubles>(sticky), Floats), 0);
    std::memcpy(to + 2 * done, &codes, 2 * kLanes);
  }
  return done;
}

bool has_f16c() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c"); }
#endif

/// Float8E8M0 is a bare exponent: no sign, no zero and no infinity.
std::uint8_t encode_exponent(double value) {
  if (!std::isfinite(value)) return 0xff;
  if (value == 0) return 0;
  const int exponent = std::ilogb(value) + (std::fabs(value) >= std::ldexp(1.5, std::ilogb(value)) ? 1 : 0);
  return static_cast<std::uint8_t>(std::clamp(exponent + 127, 0, 0xff));
}

template <class T>
void decode_either_half(DType dtype, const std::byte* from, std::span<T> to) {
  if (dtype == DType::BFloat16) return widen_halves<BFloat16Code>(from, to);
  std::size_t done = 0;
#ifdef NODEDIFF_F16C
  if (to.size() >= kLanes && has_f16c()) done = decode_with_f16c(from, to);
#endif
  widen_halves<Float16Code>(from + 2 * done, to.subspan(done));
}

}  // namespace

void decode_halves(DType dtype, const std::byte* from, std::span<float> to) { decode_either_half(dtype, from, to); }

void decode_small_floats(DType dtype, const std::byte* from, std::span<double> to) {
  if (is_half(dtype)) return decode_either_half(dtype, from, to);
  const auto* codes = reinterpret_cast<const std::uint8_t*>(from);
  if (dtype != DType::Float8E8M0) return decode(format_of(dtype), codes, to);
  for (std::size_t i = 0; i < to.size(); ++i) to[i] = codes[i] == 0xff ? kNan : std::ldexp(1.0, codes[i] - 127);
}

void encode_small_floats(DType dtype, std::span<const double> from, std::byte* to) {
#ifdef NODEDIFF_F16C
  if (dtype == DType::Float16 && from.size() >= kLanes && has_f16c()) {
    const std::size_t done = encode_with_f16c(from, to);
    return encode_small_floats(dtype, from.subspan(done), to + 2 * done);
  }
#endif
  if (is_half(dtype)) return encode_halves(format_of(dtype), from, reinterpret_cast<std::uint16_t*>(to));
  auto* codes = reinterpret_cast<std::uint8_t*>(to);
  if (dtype != DType::Float8E8M0) return encode(format_of(dtype), from, codes);
  std::ranges::transform(from, codes, encode_exponent);
}

}  // namespace nodediff
