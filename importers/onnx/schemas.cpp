#include "importers/onnx/schemas.h"

#include <onnx/defs/attr_proto_util.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <set>

namespace nodediff::onnx_io {
namespace {

using Formal = onnx::OpSchema::FormalParameter;

/// ONNX Runtime's fused operators have no schema here. These take float16 wherever they take float32.
const std::set<std::string_view> kFusedInHalf{"Attention",
                                              "BiasGelu",
                                              "EmbedLayerNormalization",
                                              "FastGelu",
                                              "FusedMatMul",
                                              "Gelu",
                                              "GroupQueryAttention",
                                              "MatMulNBits",
                                              "MoE",
                                              "MultiHeadAttention",
                                              "QuickGelu",
                                              "RotaryEmbedding",
                                              "SimplifiedLayerNormalization",
                                              "SkipLayerNormalization",
                                              "SkipSimplifiedLayerNormalization"};
const std::set<std::string_view> kGiveStatistics{"SimplifiedLayerNormalization", "SkipLayerNormalization",
                                                 "SkipSimplifiedLayerNormalization"};

/// The opsets in which these changed their meaning, and not just their types or the place of an operand.
const std::multimap<std::string_view, int> kChanges{{"BatchNormalization", 14},
                                                    {"DFT", 20},
                                                    {"GridSample", 20},
                                                    {"GroupNormalization", 21},
                                                    {"Hardmax", 13},
                                                    {"LogSoftmax", 13},
                                                    {"Resize", 13},
                                                    {"RoiAlign", 16},
                                                    {"Softmax", 13}};
const std::set<std::string_view> kOverLastAxes{"Hardmax", "LogSoftmax", "Softmax"};
constexpr int kOldestLifted = 11;
constexpr int kSplitCountsOutputs = 18;

/// The last one stands for all that follow.
const Formal& formal_at(const std::vector<Formal>& formals, std::size_t position) {
  return formals[std::min(position, formals.size() - 1)];
}

bool allows(const Formal& formal, DType half) {
  const std::string_view wanted = half == DType::Float16 ? "tensor(float16)" : "tensor(bfloat16)";
  return std::ranges::any_of(formal.GetTypes(), [&](const std::string* type) { return *type == wanted; });
}

bool is_synthetic(const Graph& graph, ValueId edge) { return edge != kAbsent && graph.edges[edge].synthetic; }

/// Its meaning did not change for the way in which it is used.
bool is_spared(const onnx::NodeProto& proto) {
  const auto has = [&](std::string_view name, const auto& holds) {
    return std::ranges::any_of(proto.attribute(),
                               [&](const auto& given) { return given.name() == name && holds(given); });
  };
  if (proto.op_type() == "BatchNormalization") return proto.output_size() == 1;
  if (proto.op_type() == "Resize")
    return !has("coordinate_transformation_mode", [](const auto& mode) { return mode.s() == "tf_half_pixel_for_nn"; });
  return kOverLastAxes.contains(proto.op_type()) && has("axis", [](const auto& axis) { return axis.i() == -1; });
}

}  // namespace

int opset_of(const Graph& graph) {
  const std::map<std::string, int>& opsets = origin_of(graph).opsets;
  return opsets.contains("") ? opsets.at("") : 0;
}

std::optional<HalfForm> half_form(const Node& node, std::span<const DType> types, DType half, int opset) {
  const OpTraits& traits = node.op.traits();
  if (!node.bodies.empty() || traits.random || traits.quantize || traits.dequantize || node.op_type == "BitCast")
    return {};
  const auto is_unseen = [&](ValueId edge) { return edge != kAbsent && types[edge] == DType::Undefined; };
  if (std::ranges::any_of(node.inputs, is_unseen) || std::ranges::any_of(node.outputs, is_unseen)) return {};
  HalfForm form;
  for (const ValueId edge : node.inputs) form.inputs.push_back(edge != kAbsent && types[edge] == DType::Float32);
  for (const ValueId edge : node.outputs) form.outputs.push_back(edge != kAbsent && types[edge] == DType::Float32);
  if (std::ranges::count(form.inputs, true) + std::ranges::count(form.outputs, true) == 0) return {};

  const onnx::OpSchema* schema = node.domain.empty() ? onnx::OpSchemaRegistry::Schema(node.op_type, opset) : nullptr;
  if (schema == nullptr) {
    if (half != DType::Float16 || !kFusedInHalf.contains(node.op_type)) return {};
    // The mean and the deviation stay as they are.
    for (std::size_t i = 1; kGiveStatistics.contains(node.op_type) && i < std::min<std::size_t>(3, form.outputs.size());
         ++i)
      form.outputs[i] = false;
    return form;
  }
  // The type of these is an attribute.
  if (traits.cast || node.op_type == "ConstantOfShape")
    return form.outputs[0] && allows(schema->outputs()[0], half) ? std::optional(form) : std::nullopt;
  // An exponent may have a type of its own. ONNX Runtime fails to load a normalisation whose exponent it must widen.
  if (node.op_type == "Pow" && schema->inputs()[1].GetTypeStr() != schema->inputs()[0].GetTypeStr())
    form.inputs[1] = false;
  std::set<std::string> narrowed;
  for (std::size_t i = 0; i < form.inputs.size(); ++i) {
    form.inputs[i] = form.inputs[i] && allows(formal_at(schema->inputs(), i), half);
    if (form.inputs[i]) narrowed.insert(formal_at(schema->inputs(), i).GetTypeStr());
  }
  const bool gives_reals = form.outputs[0];
  for (std::size_t i = 0; i < form.outputs.size(); ++i)
    form.outputs[i] = form.outputs[i] && narrowed.contains(formal_at(schema->outputs(), i).GetTypeStr());
  return !narrowed.empty() && gives_reals == form.outputs[0] ? std::optional(form) : std::nullopt;
}

bool can_lift(const Graph& graph, NodeId id, int opset) {
  const Node& node = graph.nodes[id];
  const int from = opset_of(graph);
  if (!node.domain.empty() || from >= opset) return true;
  const onnx::OpSchema* before = onnx::OpSchemaRegistry::Schema(node.op_type, from);
  const onnx::OpSchema* after = onnx::OpSchemaRegistry::Schema(node.op_type, opset);
  if (before == after || graph.is_constant(id)) return true;
  if (before == nullptr || after == nullptr || after->Deprecated() || from < kOldestLifted) return false;
  const onnx::NodeProto& proto = *origin_of(graph).nodes[id];
  const auto [first, last] = kChanges.equal_range(node.op_type);
  const auto is_crossed = [&](const auto& change) { return from < change.second && change.second <= opset; };
  if (std::any_of(first, last, is_crossed) && !is_spared(proto)) return false;
  const auto lost = std::ranges::count_if(
      proto.attribute(), [&](const auto& given) { return !after->attributes().contains(given.name()); });
  return lost <= std::ranges::count_if(node.inputs, [&](ValueId edge) { return is_synthetic(graph, edge); });
}

std::vector<std::size_t> lift(const Graph& graph, NodeId id, int opset, onnx::NodeProto& proto) {
  const Node& node = graph.nodes[id];
  const int from = opset_of(graph);
  if (!node.domain.empty() || from >= opset) return {};
  const onnx::OpSchema* before = onnx::OpSchemaRegistry::Schema(node.op_type, from);
  const onnx::OpSchema* after = onnx::OpSchemaRegistry::Schema(node.op_type, opset);
  if (before == after) return {};
  auto& attributes = *proto.mutable_attribute();
  attributes.erase(std::remove_if(attributes.begin(), attributes.end(),
                                  [&](const auto& given) { return !after->attributes().contains(given.name()); }),
                   attributes.end());
  std::vector<std::size_t> written;
  for (std::size_t i = before->inputs().size(); i < std::min(after->inputs().size(), node.inputs.size()); ++i) {
    if (is_synthetic(graph, node.inputs[i])) written.push_back(i);
  }
  const bool has_sizes = node.inputs.size() > 1 && node.inputs[1] != kAbsent;
  if (node.op_type == "Split" && from < kSplitCountsOutputs && opset >= kSplitCountsOutputs && !has_sizes)
    *proto.add_attribute() = onnx::MakeAttribute("num_outputs", proto.output_size());
  return written;
}

}  // namespace nodediff::onnx_io
