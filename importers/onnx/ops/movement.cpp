#include "engine/ir/ops/movement.h"

#include "engine/ir/ops/variants.h"
#include "engine/support/text.h"
#include "importers/onnx/ops/attributes.h"

namespace nodediff::onnx_io {
namespace {

Op read_split(NodeReader& node) {
  promote_integers(node, "split", 1, 13);
  const auto outputs = static_cast<std::int64_t>(node.output_count());
  require(node.integer("num_outputs", outputs) == outputs, "num_outputs must be {}, the number of outputs", outputs);
  return op::Split{node.integer("axis", 0), node.opset() >= 18};
}

Op read_slice(NodeReader& node) {
  promote_integers(node, "starts", 1, 10);
  promote_integers(node, "ends", 2, 10);
  promote_integers(node, "axes", 3, 10);
  return op::Slice{};
}

Op read_tile(NodeReader& node) {
  if (node.opset() < 6) unsupported("the reference has no Tile before opset 6");
  return op::Tile{};
}

Op read_pad(NodeReader& node) {
  promote_integers(node, node.opset() < 2 ? "paddings" : "pads", 1, 11);
  promote_real(node, "value", 2, 11);
  return op::Pad{node.choice<op::Pad::Mode>("mode", {"constant", "reflect", "edge", "wrap"})};
}

Op read_depth_to_space(NodeReader& node) {
  return op::DepthToSpace{node.integer("blocksize"), node.choice<bool>("mode", {"DCR", "CRD"})};
}

Op read_space_to_depth(NodeReader& node) {
  const op::SpaceToDepth op{node.integer("blocksize")};
  return node.choice<bool>("mode", {"DCR", "CRD"}) ? Op(op::SpaceToChannels{op.block}) : Op(op);
}

Op read_reverse_sequence(NodeReader& node) {
  const std::int64_t time = node.integer("time_axis", 0);
  const std::int64_t batch = node.integer("batch_axis", 1);
  require((time == 0 && batch == 1) || (time == 1 && batch == 0),
          "time_axis and batch_axis must be 0 and 1, or 1 and 0");
  return op::ReverseSequence{time};
}

const Rules kRules{
    {"Transpose", [](NodeReader& node) { return op::Transpose{node.integers("perm")}; }},
    {"Concat",
     [](NodeReader& node) { return op::Concat{node.opset() < 4 ? node.integer("axis", 1) : node.integer("axis")}; }},
    {"Split", read_split},
    {"Slice", read_slice},
    {"Expand", [](NodeReader&) { return op::Expand{}; }},
    {"Tile", read_tile},
    {"Pad", read_pad},
    {"CenterCropPad", [](NodeReader& node) { return op::CenterCropPad{node.integers("axes")}; }},
    {"Trilu", [](NodeReader& node) { return op::Trilu{node.flag("upper", true)}; }},
    {"DepthToSpace", read_depth_to_space},
    {"SpaceToDepth", read_space_to_depth},
    {"ReverseSequence", read_reverse_sequence},
};

}  // namespace
}  // namespace nodediff::onnx_io
