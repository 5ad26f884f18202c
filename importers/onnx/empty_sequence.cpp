#include "importers/onnx/empty_sequence.h"

#include <onnx/defs/parser.h>

#include "engine/support/text.h"
#include "importers/onnx/tensor_proto.h"

namespace nodediff::onnx_io {

std::string empty_sequence_model(DType dtype) {
  const std::string source =
      text(R"(<ir_version: 7, opset_import: ["" : 13]> g () => (empty) {{ empty = SequenceEmpty<dtype = {}>() }})",
           static_cast<int>(dtype));
  onnx::ModelProto model;
  onnx::OnnxParser::Parse(model, source.c_str());
  type_to_proto({Type::Kind::Sequence, dtype}, *model.mutable_graph()->mutable_output(0)->mutable_type());
  return model.SerializeAsString();
}

}  // namespace nodediff::onnx_io
