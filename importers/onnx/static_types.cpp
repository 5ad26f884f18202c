#include <onnx/shape_inference/implementation.h>

#include "importers/onnx/origin.h"

namespace nodediff::onnx_io {

void infer_static_types(ModelFile& file) {
  onnx::ModelProto inferred = *file.proto;
  try {
    onnx::shape_inference::InferShapes(inferred, onnx::OpSchemaRegistry::Instance(),
                                       onnx::ShapeInferenceOptions(false, 0, true));
  } catch (const std::exception&) {
    return;
  }
  *file.proto->mutable_graph()->mutable_value_info() = inferred.graph().value_info();
  *file.proto->mutable_graph()->mutable_output() = inferred.graph().output();
  *file.proto->mutable_graph()->mutable_node() = inferred.graph().node();
}

}  // namespace nodediff::onnx_io
