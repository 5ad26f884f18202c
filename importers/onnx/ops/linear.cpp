#include "importers/onnx/ops/linear.h"

#include "engine/ir/ops/gated.h"

namespace nodediff::onnx_io {

op::Sliding read_sliding(NodeReader& node) {
  enum class AutoPad { NotSet, SameUpper, SameLower, Valid, Empty };
  const auto mode = node.choice<AutoPad>("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
  op::Sliding sliding{.kernel = node.integers("kernel_shape"),
                      .strides = node.integers("strides"),
                      .dilations = node.integers("dilations"),
                      .pads = node.integers("pads"),
                      .ceil_mode = node.flag("ceil_mode", false)};
  if (mode == AutoPad::SameUpper) sliding.padding = op::Sliding::Padding::SameUpper;
  if (mode == AutoPad::SameLower) sliding.padding = op::Sliding::Padding::SameLower;
  if (mode == AutoPad::Valid) sliding.pads.clear();
  return sliding;
}

op::Conv read_conv(NodeReader& node) { return {read_sliding(node), node.integer("group", 1)}; }

op::Gemm read_gemm(NodeReader& node) {
  node.ignore("broadcast");
  return {node.real("alpha", 1), node.real("beta", 1), node.flag("transA", false), node.flag("transB", false)};
}

namespace {

op::ConvTranspose read_conv_transpose(NodeReader& node) {
  return {read_sliding(node), node.integer("group", 1), node.integers("output_padding"), node.integers("output_shape")};
}

const Rules kRules{
    {"Conv", read_conv},
    {"ConvTranspose", read_conv_transpose},
    {"Gemm", read_gemm},
    {"GroupedMatMul", [](NodeReader& node) { return op::GroupedMatMul{node.flag("transB", false)}; }},
    {"MatMul", [](NodeReader&) { return op::MatMul{}; }},
};

}  // namespace
}  // namespace nodediff::onnx_io
