#include "engine/ir/ops/packing.h"

#include <bit>

#include "engine/support/text.h"
#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

op::Packing read_packing(NodeReader& node) {
  const std::int64_t axis = node.integer("axis", -1);
  if (node.has("bits")) {
    const std::int64_t bits = node.integer("bits");
    require(bits >= 1 && bits <= 8, "bits must be from 1 to 8, not {}", bits);
    require(!node.has("radix") && !node.has("group_size"), "bits excludes radix and group_size");
    return {axis, std::int64_t{1} << bits, 1, bits};
  }
  const std::int64_t radix = node.integer("radix");
  const std::int64_t size = node.integer("group_size");
  require(radix >= 2 && radix <= 256 && size >= 1, "radix must be from 2 to 256, and group_size positive");
  std::int64_t numbers = 1;
  for (std::int64_t digit = 0; digit < size; ++digit)
    require(!__builtin_mul_overflow(numbers, radix, &numbers), "{} digits in base {} exceed 63 bits", size, radix);
  return {axis, radix, size, static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(numbers - 1)))};
}

op::DequantizePacked read_dequantize_packed(NodeReader& node) {
  return {node.string("format"), {node.dtype("output_dtype", DType::Float32), node.integers("shape")}};
}

const Rules kRules{
    {"Pack", [](NodeReader& node) { return op::Pack{read_packing(node), node.dtype("output_type", DType::UInt8)}; }},
    {"Unpack", [](NodeReader& node) { return op::Unpack{read_packing(node)}; }},
    {"DequantizePacked", read_dequantize_packed},
};

}  // namespace
}  // namespace nodediff::onnx_io
