#include "engine/ir/ops/packing.h"

#include <algorithm>

#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cpu/call.h"

namespace nodediff::cpu {
namespace {

/// Where the codes and the bits of each row along the axis lie.
struct Layout {
  /// `shape` is that of the codes.
  Layout(const op::Packing& packing, const Shape& shape, DType word)
      : axis(resolve_axis(packing.axis, std::ssize(shape))),
        codes(shape[axis]),
        groups(codes == 0 ? 0 : (codes - 1) / packing.group_size + 1),
        rows(codes == 0 ? 0 : element_count(shape) / codes),
        stride(extent_of(shape, axis + 1, std::ssize(shape))),
        word_bits(bits_of(word)),
        packed(shape) {
    require(word == DType::UInt8 || word == DType::UInt32, "words must be uint8 or uint32, not {}", name_of(word));
    packed[axis] = (element_count(Shape{groups, packing.group_bits}) + word_bits - 1) / word_bits;
  }

  std::int64_t code_at(std::int64_t row, std::int64_t code) const {
    return (row / stride * codes + code) * stride + row % stride;
  }
  std::int64_t word_at(std::int64_t row, std::int64_t bit) const {
    return (row / stride * packed[axis] + bit / word_bits) * stride + row % stride;
  }

  std::int64_t axis;
  std::int64_t codes;
  std::int64_t groups;
  std::int64_t rows;
  std::int64_t stride;
  std::int64_t word_bits;
  Shape packed;
};

void pack(const op::Pack& op, Call& call) {
  const auto [axis, radix, group_size, group_bits] = op.packing;
  require(call.dtype(0) == DType::UInt8, "the codes must be uint8, not {}", name_of(call.dtype(0)));
  const Layout layout(op.packing, call.shape(0), op.word);
  call.declare(0, {op.word, layout.packed});
  const auto codes = call.integers(0);
  if (std::ranges::any_of(codes, [&](std::int64_t code) { return code >= op.packing.radix; }))
    unsupported("the specification does not say how codes above {} are packed", radix - 1);
  const std::span<std::int64_t> words = call.integer_output();
  for (std::int64_t row = 0; row < layout.rows; ++row) {
    for (std::int64_t group = 0; group < layout.groups; ++group) {
      std::int64_t number = 0;
      for (std::int64_t code = std::min((group + 1) * group_size, layout.codes); code-- > group * group_size;)
        number = number * radix + codes[layout.code_at(row, code)];
      for (std::int64_t bit = group * group_bits; number != 0; ++bit, number /= 2)
        words[layout.word_at(row, bit)] |= (number % 2) << (bit % layout.word_bits);
    }
  }
}

void unpack(const op::Unpack& op, Call& call) {
  const auto [axis, radix, group_size, group_bits] = op.packing;
  Shape shape = call.shape(0);
  shape[resolve_axis(axis, call.rank(0))] = call.integer(1);
  call.declare(0, {DType::UInt8, shape});
  const Layout layout(op.packing, shape, call.dtype(0));
  require(call.shape(0) == layout.packed, "{} codes are packed as {}, not {}", layout.codes, to_string(layout.packed),
          to_string(call.shape(0)));
  const auto words = call.integers(0);
  const std::span<std::int64_t> codes = call.integer_output();
  for (std::int64_t row = 0; row < layout.rows; ++row) {
    for (std::int64_t group = 0; group < layout.groups; ++group) {
      std::int64_t number = 0;
      for (std::int64_t bit = (group + 1) * group_bits; bit-- > group * group_bits;)
        number = 2 * number + ((words[layout.word_at(row, bit)] >> (bit % layout.word_bits)) & 1);
      for (std::int64_t code = group * group_size; code < (group + 1) * group_size; ++code, number /= radix) {
        if (code < layout.codes) codes[layout.code_at(row, code)] = number % radix;
      }
      if (number != 0) unsupported("the specification does not say how a group of over {} digits unpacks", group_size);
    }
  }
}

const Kernels kKernels{kernel(pack), kernel(unpack)};

}  // namespace
}  // namespace nodediff::cpu
