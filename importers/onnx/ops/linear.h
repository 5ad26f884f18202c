#pragma once

#include "engine/ir/ops/linear.h"
#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {

/// kernel_shape, strides, dilations, pads, auto_pad and ceil_mode.
op::Sliding read_sliding(NodeReader& node);
op::Conv read_conv(NodeReader& node);
op::Gemm read_gemm(NodeReader& node);

}  // namespace nodediff::onnx_io
