#pragma once

#include "importers/onnx/origin.h"
#include "nodediff/builder.h"

namespace nodediff::onnx_io {

onnx::NodeProto& append_operator(onnx::GraphProto& graph, const std::string& name, const Operator& op,
                                 const std::vector<std::string>& inputs, const std::vector<std::string>& outputs);

/// The oldest that has the opset's types, so that older runtimes load the model too.
int ir_version_for(int opset);

}  // namespace nodediff::onnx_io
