#include "engine/ir/ops/fused.h"

#include "engine/ir/ops/basic.h"
#include "engine/ir/ops/elementwise.h"
#include "engine/ir/ops/normalization.h"
#include "engine/support/text.h"
#include "importers/onnx/ops/linear.h"

namespace nodediff::onnx_io {
namespace {

using Kind = op::Unary::Kind;

Op activation_of(const std::string& name, const std::vector<double>& parameters) {
  const auto parameter = [&](std::size_t i) {
    require(i < parameters.size(), "activation {} lacks a parameter", name);
    return parameters[i];
  };
  if (name.empty()) return op::Identity{};
  if (name == "Relu") return op::Unary{Kind::Relu};
  if (name == "Tanh") return op::Unary{Kind::Tanh};
  if (name == "Sigmoid") return op::Unary{Kind::Sigmoid};
  if (name == "Softplus") return op::Unary{Kind::Softplus};
  if (name == "Softsign") return op::Unary{Kind::Softsign};
  if (name == "LeakyRelu") return op::Unary{Kind::LeakyRelu, parameter(0)};
  if (name == "Elu") return op::Unary{Kind::Elu, parameter(0)};
  if (name == "ThresholdedRelu") return op::Unary{Kind::ThresholdedRelu, parameter(0)};
  if (name == "HardSigmoid") return op::Unary{Kind::HardSigmoid, parameter(0), parameter(1)};
  if (name == "Selu") return op::Unary{Kind::Selu, parameter(0), parameter(1)};
  unsupported("the reference does not know the fused activation '{}'", name);
}

op::Activated read_fused_conv(NodeReader& node) {
  const std::string name = node.string("activation", "");
  const std::vector<double> parameters = node.reals("activation_params");
  if (name != "Clip") return {read_conv(node), activation_of(name, parameters)};
  require(parameters.size() == 2, "activation Clip needs 2 parameters");
  for (const std::size_t i : {0, 1}) node.set_input(4 + i, Tensor::of_reals(DType::Float32, {}, {parameters[i]}));
  return {read_conv(node), op::Clip{}};
}

op::Activated read_fused_gemm(NodeReader& node) {
  std::vector<double> parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (node.has(name)) parameters.push_back(node.real(name));
  }
  return {read_gemm(node), activation_of(node.string("activation", ""), parameters)};
}

op::TransposedMatMul read_fused_matmul(NodeReader& node) {
  return {{node.flag("transBatchA", false), node.flag("transA", false)},
          {node.flag("transBatchB", false), node.flag("transB", false)},
          node.real("alpha", 1)};
}

Op read_gelu(NodeReader& node) {
  const op::Unary gelu{node.op_type() == "FastGelu" ? Kind::GeluTanh : Kind::Gelu};
  if (!node.has_input(1)) return gelu;
  return op::Activated{op::Binary{op::Binary::Kind::Add}, gelu};
}

op::SkipNormalization read_skip_normalization(NodeReader& node) {
  return {node.real("epsilon", 1e-12F), node.op_type() == "SkipSimplifiedLayerNormalization"};
}

op::EmbedNormalization read_embed_normalization(NodeReader& node) {
  node.ignore("mask_index_type");
  return {node.real("epsilon", 1e-12F)};
}

op::RmsNormalization read_simplified_normalization(NodeReader& node) {
  return {node.integer("axis", -1), node.real("epsilon", 1e-5F), node.dtype("stash_type", DType::Float32)};
}

const Rules kRules{
    {"SimplifiedLayerNormalization", read_simplified_normalization},
    {"com.microsoft::FusedConv", read_fused_conv},
    {"com.microsoft::FusedGemm", read_fused_gemm},
    {"com.microsoft::FusedMatMul", read_fused_matmul},
    {"com.microsoft::TransposeMatMul", read_fused_matmul},
    {"com.microsoft::Gelu", read_gelu},
    {"com.microsoft::BiasGelu", read_gelu},
    {"com.microsoft::FastGelu", read_gelu},
    {"com.microsoft::QuickGelu", [](NodeReader& node) { return op::Unary{Kind::Swish, node.real("alpha", 1.702F)}; }},
    {"com.microsoft::SkipLayerNormalization", read_skip_normalization},
    {"com.microsoft::SkipSimplifiedLayerNormalization", read_skip_normalization},
    {"com.microsoft::EmbedLayerNormalization", read_embed_normalization},
};

}  // namespace
}  // namespace nodediff::onnx_io
