#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "engine/ir/elements.h"
#include "engine/ir/ops/packing.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "executors/cpu/call.h"

// GGUF's block formats. Each is one formula for element i of a block.

namespace nodediff::cpu {
namespace {

/// The fields of one block, by their offsets in bytes.
class Block {
 public:
  explicit Block(const std::uint8_t* bytes) : bytes_(bytes) {}

  int byte(int offset) const { return bytes_[offset]; }
  int signed_byte(int offset) const { return byte(offset) < 128 ? byte(offset) : byte(offset) - 256; }
  double half(int offset) const {
    const int exponent = (byte(offset + 1) >> 2) % 32;
    const int fraction = byte(offset + 1) % 4 * 256 + byte(offset);
    const double special = fraction == 0 ? INFINITY : NAN;
    const double finite = std::ldexp(exponent == 0 ? 2 * fraction : 1024 + fraction, exponent - 25);
    return (exponent == 31 ? special : finite) * (byte(offset + 1) < 128 ? 1 : -1);
  }
  double single(int offset) const {
    return std::bit_cast<float>(std::array{bytes_[offset], bytes_[offset + 1], bytes_[offset + 2], bytes_[offset + 3]});
  }
  /// Code i of a field in which each `run` bytes hold `run` codes in their lowest bits, then `run` in the next bits.
  int code(int offset, int bits, int run, int i) const {
    const int planes = 8 / bits;
    return (byte(offset + i / (run * planes) * run + i % run) >> (i / run % planes * bits)) % (1 << bits);
  }

 private:
  const std::uint8_t* bytes_;
};

/// An element is product + offset. A product that has an offset is exact in float32, so there is one rounding.
struct Element {
  double product;
  double offset = -0.0;
};

double nonlinear_level(int code) {
  constexpr std::array kLevels{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  return kLevels[code];
}

/// Two bits of exponent and one of fraction. Both zeros are positive.
double float4(int code) {
  constexpr std::array kMagnitudes{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};
  return code <= 8 ? kMagnitudes[code % 8] : -kMagnitudes[code % 8];
}

/// Four bits of exponent and three of fraction. The code of NaN counts as 0.
double unsigned_float8(int code) {
  const int exponent = code / 8 % 16;
  return code == 127 ? 0 : std::ldexp(exponent == 0 ? 2 * (code % 8) : 8 + code % 8, exponent - 10);
}

int five_bits(Block b, int offset, int i) { return 16 * b.code(offset, 1, 1, i) + b.code(offset + 4, 4, 16, i); }

/// Q4_K and Q5_K have a 6-bit scale and minimum for each 32 elements. Those of the second half are split in two.
Element with_scale_and_minimum(Block b, int i, int code) {
  const int part = i / 32;
  const auto six_bits = [&](int which) {
    const int first = b.byte(4 + 4 * which + part % 4);
    return part < 4 ? first % 64 : first / 64 * 16 + b.code(12, 4, 4, 4 * which + part % 4);
  };
  return {b.half(0) * six_bits(0) * code, -b.half(2) * six_bits(1)};
}

Element q2_k(Block b, int i) {
  return {b.half(80) * b.code(0, 4, 1, i / 16 * 2) * b.code(16, 2, 32, i),
          -b.half(82) * b.code(0, 4, 1, i / 16 * 2 + 1)};
}

Element q3_k(Block b, int i) {
  const int scale = b.code(96, 4, 8, i / 16) + 16 * b.code(104, 2, 4, i / 16) - 32;
  return {b.half(108) * scale * (b.code(32, 2, 32, i) + 4 * b.code(0, 1, 32, i) - 4)};
}

Element q6_k(Block b, int i) {
  return {b.half(208) * b.signed_byte(192 + i / 16) * (b.code(0, 4, 64, i) + 16 * b.code(128, 2, 32, i) - 32)};
}

Element iq4_xs(Block b, int i) {
  const int scale = b.code(4, 4, 1, i / 32) + 16 * b.code(2, 2, 1, i / 32) - 32;
  return {b.half(0) * scale * nonlinear_level(b.code(8, 4, 16, i))};
}

/// Each byte is a fraction of 256, whose digits in base 3 are codes. They lie in runs of 32, 16 and 4 bytes.
Element tq1_0(Block b, int i) {
  const int offset = i < 160 ? 0 : i < 240 ? 32 : 48;
  const int run = i < 160 ? 32 : i < 240 ? 16 : 4;
  const int within = i - 5 * offset;
  int fraction = b.byte(offset + within % run);
  for (int digit = 0; digit < within / run; ++digit) fraction = fraction * 3 % 256;
  const int code = fraction * 3 / 256;
  return {b.half(52) * (code - 1)};
}

struct Format {
  std::string_view name;
  int elements;
  int bytes;
  Element (*decode)(Block b, int i);
};

constexpr std::array kFormats = std::to_array<Format>({
    {"gguf:q1_0", 128, 18, [](Block b, int i) { return Element{b.half(0) * (2 * b.code(2, 1, 1, i) - 1)}; }},
    {"gguf:q2_0", 64, 18, [](Block b, int i) { return Element{b.half(0) * (b.code(2, 2, 1, i) - 1)}; }},
    {"gguf:q4_0", 32, 18, [](Block b, int i) { return Element{b.half(0) * (b.code(2, 4, 16, i) - 8)}; }},
    {"gguf:q4_1", 32, 20, [](Block b, int i) { return Element{b.half(0) * b.code(4, 4, 16, i), b.half(2)}; }},
    {"gguf:q5_0", 32, 22, [](Block b, int i) { return Element{b.half(0) * (five_bits(b, 2, i) - 16)}; }},
    {"gguf:q5_1", 32, 24, [](Block b, int i) { return Element{b.half(0) * five_bits(b, 4, i), b.half(2)}; }},
    {"gguf:q8_0", 32, 34, [](Block b, int i) { return Element{b.half(0) * b.signed_byte(2 + i)}; }},
    {"gguf:q8_1", 32, 36, [](Block b, int i) { return Element{b.half(0) * b.signed_byte(4 + i)}; }},
    {"gguf:q2_k", 256, 84, q2_k},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, [](Block b, int i) { return with_scale_and_minimum(b, i, b.code(16, 4, 32, i)); }},
    {"gguf:q5_k", 256, 176,
     [](Block b, int i) { return with_scale_and_minimum(b, i, b.code(48, 4, 32, i) + 16 * b.code(16, 1, 32, i)); }},
    {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_k", 256, 292, [](Block b, int i) { return Element{b.single(0) * b.signed_byte(4 + i)}; }},
    {"gguf:iq4_nl", 32, 18, [](Block b, int i) { return Element{b.half(0) * nonlinear_level(b.code(2, 4, 16, i))}; }},
    {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66, [](Block b, int i) { return Element{b.half(64) * (b.code(0, 2, 32, i) - 1)}; }},
    {"gguf:mxfp4", 32, 17,
     [](Block b, int i) { return Element{std::ldexp(float4(b.code(1, 4, 16, i)), b.byte(0) - 127)}; }},
    {"gguf:nvfp4", 64, 36,
     [](Block b, int i) { return Element{unsigned_float8(b.byte(i / 16)) * float4(b.code(4, 4, 8, i))}; }},
});

void dequantize_packed(const op::DequantizePacked& op, Call& call) {
  const auto* format = std::ranges::find(kFormats, op.format, &Format::name);
  if (format == kFormats.end()) unsupported("the reference does not know format='{}'", op.format);
  const Shape& shape = op.result.shape;
  require(is_real(op.result.dtype), "output_dtype must be a real type, not {}", name_of(op.result.dtype));
  require(!shape.empty() && shape.back() % format->elements == 0, "the rows of {} are not whole blocks of {}",
          to_string(shape), format->elements);
  const std::int64_t blocks = element_count(shape) / format->elements;
  const std::int64_t size = element_count(Shape{blocks, format->bytes});
  require(call.dtype(0) == DType::UInt8 && call.shape(0) == Shape{size}, "the input must be uint8[{}], not {}", size,
          describe(call.tensor(0)));
  const std::uint8_t* bytes = call.tensor(0).span<const std::uint8_t>().data();
  const Tensor& y = call.output();
  parallel_for(blocks, 256, [&](std::int64_t begin, std::int64_t end) {
    std::vector<double> values(format->elements);
    for (std::int64_t block = begin; block < end; ++block) {
      for (int i = 0; i < format->elements; ++i) {
        const Element element = format->decode(Block(bytes + block * format->bytes), i);
        values[i] = round_to(DType::Float32, element.product + element.offset);
      }
      write_reals(y, block * format->elements, values);
    }
  });
}

const Kernels kKernels{kernel(dequantize_packed)};

}  // namespace
}  // namespace nodediff::cpu
