#include "engine/ir/ops/basic.h"

#include "importers/onnx/ops/attributes.h"

namespace nodediff::onnx_io {
namespace {

Tensor constant_value(NodeReader& node) {
  if (node.has("sparse_value")) return node.tensor("sparse_value");
  if (node.has("value_float")) return Tensor::of_reals(DType::Float32, {}, {node.real("value_float")});
  if (node.has("value_int")) return Tensor::of_integers(DType::Int64, {}, {node.integer("value_int")});
  if (node.has("value_string")) return Tensor::of_strings({}, {node.string("value_string")});
  if (node.has("value_floats")) return real_vector(node, "value_floats");
  if (node.has("value_ints")) return integer_vector(node, "value_ints");
  if (node.has("value_strings")) return string_vector(node, "value_strings");
  return node.tensor("value");
}

const Rules kRules{
    {"Constant", [](NodeReader& node) { return op::Constant{constant_value(node)}; }},
    {"Identity", [](NodeReader&) { return op::Identity{}; }},
};

}  // namespace
}  // namespace nodediff::onnx_io
