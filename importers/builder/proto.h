#pragma once

#include "importers/onnx/origin.h"
#include "nodediff/builder.h"

namespace nodediff::onnx_io {

/// Sets the node's type, domain and attributes.
void operator_to_proto(const Operator& op, onnx::NodeProto& node);

/// The oldest that has the opset's types, so that older runtimes load the model too.
int ir_version_for(int opset);

}  // namespace nodediff::onnx_io
