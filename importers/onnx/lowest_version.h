#pragma once

#include "importers/onnx/origin.h"

namespace nodediff::onnx_io {

/// Drops the domains that no node uses, and gives the model the lowest IR version and opset under which its nodes mean
/// the same, so that more runtimes load it. The opset goes no lower than `keep_opset_to`.
void lower_versions(onnx::ModelProto& model, int keep_opset_to);

}  // namespace nodediff::onnx_io
