#include "engine/ir/ops/basic.h"

#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

Tensor constant_value(NodeReader& node) {
  if (node.has("sparse_value")) return node.tensor("sparse_value");
  if (node.has("value_float")) return Tensor::of_reals(DType::Float32, {}, {node.real("value_float")});
  if (node.has("value_int")) return Tensor::of_integers(DType::Int64, {}, {node.integer("value_int")});
  if (node.has("value_string")) return Tensor::of_strings({}, {node.string("value_string")});
  if (node.has("value_floats")) {
    const auto values = node.reals("value_floats");
    return Tensor::of_reals(DType::Float32, {std::ssize(values)}, values);
  }
  if (node.has("value_ints")) {
    const auto values = node.integers("value_ints");
    return Tensor::of_integers(DType::Int64, {std::ssize(values)}, values);
  }
  if (node.has("value_strings")) {
    const auto values = node.strings("value_strings");
    return Tensor::of_strings({std::ssize(values)}, values);
  }
  return node.tensor("value");
}

const Rules kRules{
    {"Constant", [](NodeReader& node) { return op::Constant{constant_value(node)}; }},
    {"Identity", [](NodeReader&) { return op::Identity{}; }},
};

}  // namespace
}  // namespace nodediff::onnx_io
