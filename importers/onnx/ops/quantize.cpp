#include "engine/ir/ops/quantize.h"

#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

op::Granularity read_granularity(NodeReader& node) { return {node.integer("axis", 1), node.integer("block_size", 0)}; }

op::Quantize read_quantize(NodeReader& node) {
  return {read_granularity(node), node.dtype("output_dtype", DType::Undefined),
          node.dtype("precision", DType::Undefined), node.flag("saturate", true)};
}

op::Dequantize read_dequantize(NodeReader& node) {
  return {read_granularity(node), node.dtype("output_dtype", DType::Undefined)};
}

const Rules kRules{
    {"QuantizeLinear", read_quantize},
    {"DequantizeLinear", read_dequantize},
    {"DynamicQuantizeLinear", [](NodeReader&) { return op::DynamicQuantize{}; }},
    {"com.microsoft::QuantizeLinear", read_quantize},
    {"com.microsoft::DequantizeLinear", read_dequantize},
};

}  // namespace
}  // namespace nodediff::onnx_io
