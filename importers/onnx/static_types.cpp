#include <onnx/shape_inference/implementation.h>

#include "engine/platform/isolate.h"
#include "importers/onnx/origin.h"

namespace nodediff::onnx_io {

void infer_static_types(ModelFile& file) {
  constexpr unsigned kSeconds = 120;
  // ONNX's inference trusts the model, and crashes on a missing attribute or a wild axis. The types are only an aid.
  const onnx::ISchemaRegistry* schemas = onnx::OpSchemaRegistry::Instance();
  // The schemas load on first use, which is once if it is here.
  onnx::OpSchemaRegistry::Schema("Identity");
  const auto infer = [&] {
    onnx::shape_inference::InferShapes(*file.proto, schemas, onnx::ShapeInferenceOptions(false, 0, true));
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
