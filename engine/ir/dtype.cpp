#include "nodediff/dtype.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "engine/support/text.h"

namespace nodediff {
namespace {

enum class Family { Other, Real, Signed, Unsigned };

struct Facts {
  std::string_view name;
  Family family;
  int bits;
  double highest = 0;
  int precision = 0;
  /// Of the smallest normal number.
  int least_exponent = 0;
};

constexpr std::array<Facts, 27> kFacts{{
    {"undefined", Family::Other, 0},
    {"float32", Family::Real, 32, std::numeric_limits<float>::max(), 24, -126},
    {"uint8", Family::Unsigned, 8, 255},
    {"int8", Family::Signed, 8, 127},
    {"uint16", Family::Unsigned, 16, 65535},
    {"int16", Family::Signed, 16, 32767},
    {"int32", Family::Signed, 32, 2147483647},
    {"int64", Family::Signed, 64, 0x1p63},
    {"string", Family::Other, 64},
    {"bool", Family::Other, 8, 1},
    {"float16", Family::Real, 16, 65504, 11, -14},
    {"float64", Family::Real, 64, std::numeric_limits<double>::max(), 53, -1022},
    {"uint32", Family::Unsigned, 32, 4294967295.0},
    {"uint64", Family::Unsigned, 64, 0x1p64},
    {"complex64", Family::Other, 64},
    {"complex128", Family::Other, 128},
    {"bfloat16", Family::Real, 16, 0x1.fep127, 8, -126},
    {"float8e4m3fn", Family::Real, 8, 448, 4, -6},
    {"float8e4m3fnuz", Family::Real, 8, 240, 4, -7},
    {"float8e5m2", Family::Real, 8, 57344, 3, -14},
    {"float8e5m2fnuz", Family::Real, 8, 57344, 3, -15},
    {"uint4", Family::Unsigned, 4, 15},
    {"int4", Family::Signed, 4, 7},
    {"float4e2m1", Family::Real, 4, 6, 2, 0},
    {"float8e8m0", Family::Real, 8, 0x1p127, 1, -127},
    {"uint2", Family::Unsigned, 2, 3},
    {"int2", Family::Signed, 2, 1},
}};

const Facts& facts(DType dtype) { return kFacts[static_cast<std::size_t>(dtype)]; }

}  // namespace

DType dtype_from_onnx(std::int64_t number) {
  if (number <= 0 || number >= std::ssize(kFacts)) unsupported("element type {} is unknown", number);
  return static_cast<DType>(number);
}

std::optional<DType> dtype_from_name(std::string_view name) {
  for (std::size_t i = 1; i < kFacts.size(); ++i) {
    if (kFacts[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

std::string_view name_of(DType dtype) { return facts(dtype).name; }
std::size_t width_of(DType dtype) { return (facts(dtype).bits + 7) / 8; }
int bits_of(DType dtype) { return facts(dtype).bits; }
bool is_real(DType dtype) { return facts(dtype).family == Family::Real; }
bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
bool is_integer(DType dtype) {
  return facts(dtype).family == Family::Signed || facts(dtype).family == Family::Unsigned;
}
bool is_signed(DType dtype) {
  return facts(dtype).family == Family::Signed || (is_real(dtype) && dtype != DType::Float8E8M0);
}
int precision_of(DType dtype) { return facts(dtype).precision; }
double highest_of(DType dtype) { return facts(dtype).highest; }

double lowest_of(DType dtype) {
  if (dtype == DType::Float8E8M0) return 0x1p-127;
  if (is_real(dtype)) return -highest_of(dtype);
  return is_signed(dtype) ? -highest_of(dtype) - 1 : 0;
}

double spacing_of(DType dtype, double value) {
  if (!std::isfinite(value)) return 0;
  const Facts& type = facts(dtype);
  const int exponent = value == 0 ? type.least_exponent : std::max(std::ilogb(value), type.least_exponent);
  return std::ldexp(1.0, exponent - type.precision + 1);
}

}  // namespace nodediff
