#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace nodediff {

/// Element types, numbered as ONNX numbers them. In memory a 2- or 4-bit element fills a byte (signed ones are
/// sign-extended), a Bool is a byte holding 0 or 1, and a String is the pointer that `intern` returns.
enum class DType : std::uint8_t {
  Undefined,
  Float32,
  UInt8,
  Int8,
  UInt16,
  Int16,
  Int32,
  Int64,
  String,
  Bool,
  Float16,
  Float64,
  UInt32,
  UInt64,
  Complex64,
  Complex128,
  BFloat16,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  UInt4,
  Int4,
  Float4E2M1,
  Float8E8M0,
  UInt2,
  Int2,
};

/// Throws Unsupported for a number that names no type.
DType dtype_from_onnx(std::int64_t number);
std::optional<DType> dtype_from_name(std::string_view name);
std::string_view name_of(DType dtype);

/// Bytes per element in memory.
std::size_t width_of(DType dtype);
/// Bits per element in a packed file.
int bits_of(DType dtype);

bool is_real(DType dtype);
/// Float16 or BFloat16.
bool is_half(DType dtype);
/// Bool is not an integer type.
bool is_integer(DType dtype);
bool is_signed(DType dtype);

/// Significant bits of a real type, the hidden one included.
int precision_of(DType dtype);
/// The finite range of a real, integer or Bool type.
double lowest_of(DType dtype);
double highest_of(DType dtype);
/// The distance from a value of this magnitude to the next larger one of a real type.
double spacing_of(DType dtype, double value);

}  // namespace nodediff
