#include "engine/ir/ops/signal.h"

#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

op::Dft read_dft(NodeReader& node) {
  if (node.opset() < 20) node.set_input(2, Tensor::of_integers(DType::Int64, {}, {node.integer("axis", 1)}));
  return {node.flag("inverse", false), node.flag("onesided", false)};
}

op::CosineWindow read_window(NodeReader& node, std::array<double, 3> coefficients) {
  return {coefficients, node.flag("periodic", true), node.dtype("output_datatype", DType::Float32)};
}

op::CosineWindow read_hamming_window(NodeReader& node) {
  if (node.opset() < 29) return read_window(node, {25.0 / 46, -21.0 / 46, 0});
  return read_window(node, {node.real("alpha", 0.54F), -node.real("beta", 0.46F), 0});
}

const Rules kRules{
    {"DFT", read_dft},
    {"STFT", [](NodeReader& node) { return op::Stft{node.flag("onesided", true)}; }},
    {"HannWindow", [](NodeReader& node) { return read_window(node, {0.5, -0.5, 0}); }},
    {"HammingWindow", read_hamming_window},
    {"BlackmanWindow", [](NodeReader& node) { return read_window(node, {0.42, -0.5, 0.08}); }},
    {"MelWeightMatrix",
     [](NodeReader& node) { return op::MelWeightMatrix{node.dtype("output_datatype", DType::Float32)}; }},
};

}  // namespace
}  // namespace nodediff::onnx_io
