#include "engine/ir/ops/vision.h"

#include "engine/support/text.h"
#include "importers/onnx/ops/linear.h"

namespace nodediff::onnx_io {
namespace {

op::RoiAlign read_roi_align(NodeReader& node) {
  return {node.integer("output_height", 1),
          node.integer("output_width", 1),
          node.integer("sampling_ratio", 0),
          node.real("spatial_scale", 1),
          node.choice<int>("mode", {"avg", "max"}) != 0,
          node.opset() >= 16 &&
              node.choice<int>("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0};
}

op::MaxRoiPool read_max_roi_pool(NodeReader& node) {
  const Shape shape = node.integers("pooled_shape");
  require(shape.size() == 2, "pooled_shape must have 2 elements, not {}", shape.size());
  return {shape[0], shape[1], node.real("spatial_scale", 1)};
}

const Rules kRules{
    {"NonMaxSuppression", [](NodeReader& node) { return op::NonMaxSuppression{node.flag("center_point_box", false)}; }},
    {"RoiAlign", read_roi_align},
    {"MaxRoiPool", read_max_roi_pool},
    {"DeformConv", [](NodeReader& node) { return op::DeformConv{read_conv(node), node.integer("offset_group", 1)}; }},
    {"Col2Im", [](NodeReader& node) { return op::Col2Im{read_sliding(node)}; }},
};

}  // namespace
}  // namespace nodediff::onnx_io
