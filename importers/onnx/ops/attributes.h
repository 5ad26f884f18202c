#pragma once

#include "importers/onnx/node_reader.h"

// Attributes as tensors. A list becomes a vector of the attribute's own type.

namespace nodediff::onnx_io {

inline Tensor integer_vector(NodeReader& node, std::string_view name) {
  const auto values = node.integers(name);
  return Tensor::of_integers(DType::Int64, {std::ssize(values)}, values);
}

inline Tensor real_vector(NodeReader& node, std::string_view name) {
  const auto values = node.reals(name);
  return Tensor::of_reals(DType::Float32, {std::ssize(values)}, values);
}

inline Tensor string_vector(NodeReader& node, std::string_view name) {
  const auto values = node.strings(name);
  return Tensor::of_strings({std::ssize(values)}, values);
}

/// Whichever of the two attributes is not empty.
inline Tensor integers_or_strings(NodeReader& node, std::string_view integers, std::string_view strings) {
  const Tensor numbers = integer_vector(node, integers);
  const Tensor texts = string_vector(node, strings);
  return texts.size() > 0 ? texts : numbers;
}

/// For an attribute that opset `since` made an input: before that, feeds it as that input if the node has it.
inline void promote_integers(NodeReader& node, std::string_view name, std::size_t input, int since) {
  if (node.opset() < since && node.has(name)) node.set_input(input, integer_vector(node, name));
}

inline void promote_real(NodeReader& node, std::string_view name, std::size_t input, int since) {
  if (node.opset() < since && node.has(name))
    node.set_input(input, Tensor::of_reals(DType::Float32, {}, {node.real(name)}));
}

}  // namespace nodediff::onnx_io
