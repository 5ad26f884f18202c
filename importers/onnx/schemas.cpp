#include "importers/onnx/schemas.h"

#include <onnx/defs/attr_proto_util.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <cctype>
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

/// As a schema spells it.
std::string tensor_type(DType dtype) {
  std::string name = onnx::TensorProto::DataType_Name(static_cast<int>(dtype));
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return "tensor(" + name + ")";
}

bool allows(const Formal& formal, DType half) {
  const std::string wanted = tensor_type(half);
  return std::ranges::any_of(formal.GetTypes(), [&](const std::string* type) { return *type == wanted; });
}

/// The reference holds a full optional as its element, so what was seen as a tensor here may be one that no Cast takes.
bool takes_optionals(const Formal& formal) {
  return std::ranges::any_of(formal.GetTypes(), [](const std::string* type) { return type->starts_with("optional"); });
}

/// An input or output of a node, under two versions of its schema.
struct Operand {
  const Formal* before;
  const Formal* after;
  /// Undefined where it is not known.
  DType dtype;
};

bool share_type(const Formal& first, const Formal& second) {
  return first.GetTypeStr() == second.GetTypeStr() && first.GetIsHomogeneous() && second.GetIsHomogeneous();
}

/// Whether the later schema neither drops an operand's type, nor demands one type of two operands that may differ.
bool keep_their_types(std::span<const Operand> operands) {
  return std::ranges::all_of(operands, [&](const Operand& operand) {
    const bool is_known = operand.dtype != DType::Undefined;
    const auto is_dropped = [&](const std::string* type) {
      return !operand.after->GetTypes().contains(type) && (!is_known || *type == tensor_type(operand.dtype));
    };
    const auto clashes = [&](const Operand& other) {
      return share_type(*operand.after, *other.after) && !share_type(*operand.before, *other.before) &&
             (!is_known || operand.dtype != other.dtype);
    };
    return std::ranges::none_of(operand.before->GetTypes(), is_dropped) && std::ranges::none_of(operands, clashes);
  });
}

/// Those that its proto has.
std::vector<Operand> operands_of(const Graph& graph, NodeId id, const SeenTypes& types, const onnx::OpSchema& before,
                                 const onnx::OpSchema& after) {
  const auto seen = types.find(&graph);
  std::vector<Operand> operands;
  const auto add = [&](std::span<const ValueId> edges, std::size_t count, const auto& earlier, const auto& later) {
    for (std::size_t i = 0; i < std::min(count, edges.size()) && !earlier.empty() && !later.empty(); ++i) {
      if (edges[i] == kAbsent) continue;
      const DType dtype = seen != types.end() ? seen->second[edges[i]] : DType::Undefined;
      operands.push_back({&formal_at(earlier, i), &formal_at(later, i),
                          dtype != DType::Undefined ? dtype : graph.edges[edges[i]].type.dtype});
    }
  };
  const onnx::NodeProto& proto = *origin_of(graph).nodes[id];
  add(graph.nodes[id].inputs, proto.input_size(), before.inputs(), after.inputs());
  add(graph.nodes[id].outputs, proto.output_size(), before.outputs(), after.outputs());
  return operands;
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
  std::set<std::string> narrowed;
  for (std::size_t i = 0; i < form.inputs.size(); ++i) {
    if (!form.inputs[i]) continue;
    const Formal& formal = formal_at(schema->inputs(), i);
    // An Identity is left out, and so needs no Cast.
    form.inputs[i] = allows(formal, half) && (!takes_optionals(formal) || node.op_type == "Identity");
    if (form.inputs[i]) narrowed.insert(formal.GetTypeStr());
    // Strongly typed runtimes refuse arithmetic between two real types, even where the schema allows it.
    if (!form.inputs[i] && traits.elementwise) return {};
  }
  const bool gives_reals = form.outputs[0];
  for (std::size_t i = 0; i < form.outputs.size(); ++i)
    form.outputs[i] = form.outputs[i] && narrowed.contains(formal_at(schema->outputs(), i).GetTypeStr());
  return !narrowed.empty() && gives_reals == form.outputs[0] ? std::optional(form) : std::nullopt;
}

bool can_lift(const Graph& graph, NodeId id, const SeenTypes& types, int opset) {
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
  if (!keep_their_types(operands_of(graph, id, types, *before, *after))) return false;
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
