#pragma once

#include "importers/onnx/node_reader.h"

// Attributes that a later opset made inputs. Before opset `since`, each of these feeds the attribute, if the node has
// it, as that input.

namespace nodediff::onnx_io {

inline void promote_integers(NodeReader& node, std::string_view name, std::size_t input, int since) {
  if (node.opset() >= since || !node.has(name)) return;
  const auto values = node.integers(name);
  node.set_input(input, Tensor::of_integers(DType::Int64, {std::ssize(values)}, values));
}

inline void promote_real(NodeReader& node, std::string_view name, std::size_t input, int since) {
  if (node.opset() < since && node.has(name))
    node.set_input(input, Tensor::of_reals(DType::Float32, {}, {node.real(name)}));
}

}  // namespace nodediff::onnx_io
