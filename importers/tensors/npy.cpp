#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>

#include "engine/ir/elements.h"
#include "engine/support/text.h"
#include "importers/onnx/tensor_proto.h"
#include "importers/tensors/formats.h"

namespace nodediff {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DType dtype;
};

constexpr std::array<TypeCode, 14> kTypeCodes{{
    {"f2", DType::Float16},
    {"f4", DType::Float32},
    {"f8", DType::Float64},
    {"i1", DType::Int8},
    {"i2", DType::Int16},
    {"i4", DType::Int32},
    {"i8", DType::Int64},
    {"u1", DType::UInt8},
    {"u2", DType::UInt16},
    {"u4", DType::UInt32},
    {"u8", DType::UInt64},
    {"b1", DType::Bool},
    {"c8", DType::Complex64},
    {"c16", DType::Complex128},
}};

/// The header's dictionary from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t at = std::min(header.find(text("'{}'", key)), header.find(text("\"{}\"", key)));
  require(at != std::string_view::npos, "its header has no '{}'", key);
  const std::size_t start = header.find_first_not_of(": \t", at + key.size() + 2);
  require(start != std::string_view::npos, "its header has no value for '{}'", key);
  return header.substr(start);
}

std::string_view type_code(std::string_view header) {
  const std::string_view value = value_of(header, "descr");
  require(!value.starts_with('['), "it is a structured array; save each field on its own");
  const std::size_t end = value.find(value.front(), 1);
  require(end != std::string_view::npos && end > 2, "its header's type is malformed");
  return value.substr(1, end - 1);
}

Shape shape_of(std::string_view header) {
  const std::string_view value = value_of(header, "shape");
  const std::size_t end = value.find(')');
  require(value.starts_with('(') && end != std::string_view::npos, "its header's shape is malformed");
  Shape shape;
  for (std::string& extent : split(value.substr(1, end - 1), ',')) {
    std::erase_if(extent, [](char letter) { return letter == ' ' || letter == 'L'; });
    if (!extent.empty()) shape.push_back(parse_integer(extent, "its header's shape"));
  }
  return shape;
}

DType dtype_of(std::string_view code) {
  if (code == "V2") return DType::BFloat16;
  if (code == "f1") return DType::Float8E5M2;
  require(!code.starts_with('O'), "it holds pickled Python objects; save a numeric array");
  const auto* found = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  require(found != kTypeCodes.end(), "NumPy type '{}' has no counterpart in ONNX", code);
  return found->dtype;
}

void append_utf8(std::string& to, std::uint32_t point) {
  require(point <= 0x10ffff, "it holds an invalid character");
  const unsigned extra = static_cast<unsigned>(point > 0x7f) + (point > 0x7ff) + (point > 0xffff);
  to += static_cast<char>(extra == 0 ? point : (0xff80U >> extra) | (point >> (6 * extra)));
  for (unsigned i = extra; i-- > 0;) to += static_cast<char>(0x80U | ((point >> (6 * i)) & 0x3fU));
}

/// Fixed-width bytes ("S5") or UTF-32 ("U5"), padded with zeros.
Tensor read_strings(std::string_view code, bool big_endian, const Shape& shape, std::string_view data) {
  const std::size_t unit = code.front() == 'U' ? 4 : 1;
  const long long length = parse_integer(code.substr(1), "its strings' length");
  const auto count = static_cast<std::size_t>(element_count(shape));
  require(length > 0 && count <= data.size() / unit / length && count * unit * length == data.size(),
          "{} strings of length {} do not fill its {} bytes", count, length, data.size());
  std::vector<std::string> strings(count);
  for (std::size_t at = 0; at < data.size(); at += unit) {
    std::string& string = strings[at / unit / length];
    std::uint32_t point = 0;
    std::memcpy(&point, data.data() + at, unit);
    if (unit == 1) string += data[at];
    if (unit == 4) append_utf8(string, big_endian ? __builtin_bswap32(point) : point);
  }
  for (std::string& string : strings) string.erase(string.find_last_not_of('\0') + 1);
  return Tensor::of_strings(shape, strings);
}

/// ml_dtypes gives an element of any small type a byte, of which it uses the low bits.
Tensor read_untyped(DType expected, const Shape& shape, std::string_view data) {
  const bool known = expected != DType::Undefined;
  require(known && width_of(expected) == 1 && !fits_npy(expected),
          "its elements are untyped bytes, as ml_dtypes saves float8, float4 and int4, and {}; save it with "
          "astype(numpy.float32)",
          known ? text("{} is wanted", name_of(expected)) : "nothing here says which they are");
  const Tensor codes = onnx_io::tensor_from_packed(DType::UInt8, shape, data);
  const unsigned bits = bits_of(expected);
  const unsigned sign = is_integer(expected) && is_signed(expected) ? 1U << (bits - 1) : 0;
  for (std::uint8_t& code : codes.span<std::uint8_t>()) {
    const auto value = static_cast<std::uint8_t>(((code & ((1U << bits) - 1)) ^ sign) - sign);
    if (code >> bits != 0 && code != value) fail("its untyped bytes are not {}", name_of(expected));
    code = value;
  }
  return {expected, shape, codes.strides(), 0, codes.storage()};
}

Tensor read_elements(std::string_view code, const Shape& shape, std::string_view data, const Owner& owner,
                     DType expected) {
  const bool big_endian = code.starts_with('>');
  if (std::isalpha(static_cast<unsigned char>(code.front())) == 0) code.remove_prefix(1);
  if (code.starts_with('U') || code.starts_with('S')) return read_strings(code, big_endian, shape, data);
  if (code == "V1") return read_untyped(expected, shape, data);
  const DType dtype = dtype_of(code);
  if (!big_endian) return onnx_io::tensor_from_packed(dtype, shape, data, owner);
  Tensor tensor = onnx_io::tensor_from_packed(dtype, shape, data);
  const std::size_t width = width_of(dtype) / (code.starts_with('c') ? 2 : 1);
  for (std::size_t at = 0; at < tensor.byte_size(); at += width)
    std::reverse(tensor.bytes() + at, tensor.bytes() + at + width);
  return tensor;
}

}  // namespace

Tensor read_npy(std::string_view bytes, const Owner& owner, DType expected) {
  require(bytes.starts_with(kMagic), "this is not a .npy file");
  require(bytes.size() >= 12, "its header is truncated");
  const int version = static_cast<unsigned char>(bytes[kMagic.size()]);
  require(version >= 1 && version <= 3, "version {} of the .npy format is unknown", version);
  const std::size_t start = version == 1 ? 10 : 12;
  std::uint32_t length = 0;
  std::memcpy(&length, bytes.data() + 8, start - 8);
  require(length <= bytes.size() - start, "its header is truncated");

  const std::string_view header = bytes.substr(start, length);
  const Shape shape = shape_of(header);
  Tensor tensor = read_elements(type_code(header), shape, bytes.substr(start + length), owner, expected);
  if (!value_of(header, "fortran_order").starts_with("True") || tensor.size() == 0) return tensor;
  Shape strides = dense_strides({shape.rbegin(), shape.rend()});
  std::ranges::reverse(strides);
  return Tensor(tensor.dtype(), shape, strides, tensor.offset(), tensor.storage()).dense();
}

bool fits_npy(DType dtype) { return std::ranges::count(kTypeCodes, dtype, &TypeCode::dtype) > 0; }

std::string write_npy(const Tensor& tensor) {
  const auto* found = std::ranges::find(kTypeCodes, tensor.declared(), &TypeCode::dtype);
  require(found != kTypeCodes.end(), "NumPy has no type {}", name_of(tensor.declared()));
  std::string header = text("{{'descr': '<{}', 'fortran_order': False, 'shape': (", found->code);
  for (const std::int64_t extent : tensor.shape()) header += text("{},", extent);
  header += "), }";
  header.append(63 - (header.size() + 10) % 64, ' ').push_back('\n');
  const std::array<char, 4> prefix{1, 0, static_cast<char>(header.size() % 256),
                                   static_cast<char>(header.size() / 256)};
  return std::string(kMagic).append(prefix.data(), prefix.size()).append(header).append(onnx_io::packed_bytes(tensor));
}

}  // namespace nodediff
