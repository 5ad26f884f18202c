#include "engine/ir/ops/quantized.h"

#include "engine/ir/ops/blocks.h"
#include "engine/ir/ops/elementwise.h"
#include "engine/ir/ops/movement.h"
#include "engine/ir/ops/normalization.h"
#include "engine/ir/ops/pooling.h"
#include "engine/support/text.h"
#include "importers/onnx/ops/linear.h"

namespace nodediff::onnx_io {
namespace {

using op::IntegerProduct;
using op::Requantized;

op::QuantizedInputs triple_at(std::size_t first) { return {first, first + 1, first + 2}; }
op::QuantizedInputs output_at(std::size_t scale) { return {.scale = scale, .zero = scale + 1}; }

IntegerProduct read_integer_product(NodeReader& node) {
  IntegerProduct op{.a = {.data = 0, .zero = 2}, .b = {.data = 1, .zero = 3}};
  if (node.op_type() == "ConvInteger") op.conv = read_conv(node);
  return op;
}

IntegerProduct read_qlinear_product(NodeReader& node) {
  IntegerProduct op{.a = triple_at(0), .b = triple_at(3), .output = output_at(6), .bias = 8};
  if (node.op_type() == "QLinearConv") op.conv = read_conv(node);
  op.channels_last = op.conv && node.flag("channels_last", false);
  return op;
}

IntegerProduct read_qgemm(NodeReader& node) {
  return {.a = triple_at(0),
          .b = triple_at(3),
          .output = node.has_input(7) ? output_at(7) : op::QuantizedInputs{},
          .bias = 6,
          .alpha = node.real("alpha", 1),
          .transpose_a = node.flag("transA", false),
          .transpose_b = node.flag("transB", false)};
}

Requantized unary(Op inner, bool channels_last = false) {
  return {std::move(inner), {triple_at(0)}, output_at(3), channels_last};
}

Requantized binary(op::Binary::Kind kind) { return {op::Binary{kind}, {triple_at(0), triple_at(3)}, output_at(6)}; }

Requantized read_average_pool(NodeReader& node) {
  return unary(op::AveragePool{read_sliding(node), node.flag("count_include_pad", false)},
               node.flag("channels_last", false));
}

Requantized read_softmax(NodeReader& node) {
  return unary(op::Softmax{node.integer("axis", -1), node.integer("opset") < 13});
}

Requantized read_concat(NodeReader& node) {
  Requantized op{op::Concat{node.integer("axis")}, {}, output_at(0)};
  for (std::size_t first = 2; first < node.input_count(); first += 3) op.operands.push_back(triple_at(first));
  return op;
}

op::BlockMatMul read_matmul_nbits(NodeReader& node) {
  if (node.has_input(4)) unsupported("the reference has no MatMulNBits with g_idx");
  if (node.flag("weight_prepacked", false))
    unsupported("the reference has no MatMulNBits with weights in a provider's own layout");
  const std::int64_t level = node.integer("accuracy_level", 0);
  const op::BlockMatMul op{node.integer("K"), node.integer("N"), node.integer("bits", 4), node.integer("block_size"),
                           level == 2   ? DType::Float16
                           : level == 3 ? DType::BFloat16
                           : level == 4 ? DType::Int8
                                        : DType::Undefined};
  if (op.bits != 2 && op.bits != 4 && op.bits != 8) unsupported("the reference has no MatMulNBits of {} bits", op.bits);
  require(op.depth > 0 && op.columns > 0, "K and N must be positive");
  require(op::is_block_size(op.block_size), "block_size={} is no power of two from 16 on", op.block_size);
  return op;
}

op::BlockGather read_gather_block_quantized(NodeReader& node) {
  const op::BlockGather op{node.integer("gather_axis", 0), node.integer("quantize_axis", 1),
                           node.integer("block_size", 128), node.integer("bits", 4)};
  require(op.bits == 2 || op.bits == 4 || op.bits == 8, "bits={} is not 2, 4 or 8", op.bits);
  require(op.block_size == 0 || op::is_block_size(op.block_size), "block_size={} is no power of two from 16 on",
          op.block_size);
  return op;
}

const Rules kRules{
    {"MatMulInteger", read_integer_product},
    {"ConvInteger", read_integer_product},
    {"QLinearMatMul", read_qlinear_product},
    {"QLinearConv", read_qlinear_product},
    {"com.microsoft::QLinearConv", read_qlinear_product},
    {"com.microsoft::QGemm", read_qgemm},
    {"com.microsoft::MatMulIntegerToFloat",
     [](NodeReader&) { return IntegerProduct{.a = {0, 2, 4}, .b = {1, 3, 5}, .bias = 6}; }},
    {"com.microsoft::DynamicQuantizeMatMul", [](NodeReader&) { return op::DynamicMatMul{}; }},
    {"com.microsoft::MatMulNBits", read_matmul_nbits},
    {"com.microsoft::GatherBlockQuantized", read_gather_block_quantized},
    {"com.microsoft::QLinearAdd", [](NodeReader&) { return binary(op::Binary::Kind::Add); }},
    {"com.microsoft::QLinearMul", [](NodeReader&) { return binary(op::Binary::Kind::Mul); }},
    {"com.microsoft::QLinearSigmoid", [](NodeReader&) { return unary(op::Unary{op::Unary::Kind::Sigmoid}); }},
    {"com.microsoft::QLinearLeakyRelu",
     [](NodeReader& node) { return unary(op::Unary{op::Unary::Kind::LeakyRelu, node.real("alpha", 0.01F)}); }},
    {"com.microsoft::QLinearSoftmax", read_softmax},
    {"com.microsoft::QLinearAveragePool", read_average_pool},
    {"com.microsoft::QLinearGlobalAveragePool",
     [](NodeReader& node) { return unary(op::GlobalPool{}, node.flag("channels_last", false)); }},
    {"com.microsoft::QLinearConcat", read_concat},
    {"com.microsoft::QLinearWhere",
     [](NodeReader&) { return Requantized{op::Where{}, {{0}, triple_at(1), triple_at(4)}, output_at(7)}; }},
};

}  // namespace
}  // namespace nodediff::onnx_io
