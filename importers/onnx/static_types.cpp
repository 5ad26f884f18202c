#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <set>

#include "engine/platform/child_process.h"
#include "importers/onnx/origin.h"
#include "importers/onnx/proto_walk.h"

namespace nodediff::onnx_io {
namespace {

/// The operator as which the linked ONNX library, which may be older than the model, should see a node. It would
/// ignore an attribute that it does not know and infer wrong shapes, so such a node goes by a name that it skips.
std::string stand_in(const onnx::NodeProto& node, int opset) {
  static const std::set<std::string> kKeepType{"Expm1", "GeGLU", "Log1p", "LogCumSumExp", "SwiGLU"};
  if (!canonical_domain(node.domain()).empty()) return node.op_type();
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), opset);
  if (schema == nullptr) return kKeepType.contains(node.op_type()) ? "Identity" : node.op_type();
  const auto is_known = [&](const onnx::AttributeProto& given) { return schema->attributes().contains(given.name()); };
  return std::ranges::all_of(node.attribute(), is_known) ? node.op_type() : "Unknown" + node.op_type();
}

}  // namespace

void infer_static_types(ModelFile& file) {
  constexpr unsigned kSeconds = 120;
  // ONNX's inference trusts the model, and crashes on a missing attribute or a wild axis. The types are only an aid.
  const onnx::ISchemaRegistry* schemas = onnx::OpSchemaRegistry::Instance();
  // The schemas load on first use, which is once if it is here.
  onnx::OpSchemaRegistry::Schema("Identity");
  const auto infer = [&] {
    const std::vector<onnx::NodeProto*> nodes = all_nodes(*file.proto->mutable_graph());
    std::vector<std::string> op_types;
    for (onnx::NodeProto* node : nodes) {
      op_types.push_back(node->op_type());
      node->set_op_type(stand_in(*node, file.opsets.contains("") ? file.opsets.at("") : 0));
    }
    onnx::shape_inference::InferShapes(*file.proto, schemas, onnx::ShapeInferenceOptions(false, 0, true));
    for (std::size_t i = 0; i < nodes.size(); ++i) nodes[i]->set_op_type(op_types[i]);
    file.proto->mutable_graph()->clear_initializer();
    return file.proto->graph().SerializeAsString();
  };
  const std::optional<std::string> bytes = run_isolated(infer, kSeconds);
  onnx::GraphProto inferred;
  if (!bytes || !inferred.ParseFromString(*bytes)) return;
  onnx::GraphProto& graph = *file.proto->mutable_graph();
  graph.mutable_value_info()->Swap(inferred.mutable_value_info());
  graph.mutable_output()->Swap(inferred.mutable_output());
  graph.mutable_node()->Swap(inferred.mutable_node());
}

}  // namespace nodediff::onnx_io
