#include "engine/ir/ops/shape.h"

#include "engine/support/text.h"
#include "importers/onnx/ops/attributes.h"

namespace nodediff::onnx_io {
namespace {

Op read_shape(NodeReader& node) {
  return op::ShapeOf{node.integer("start", 0), node.integer("end", op::ShapeOf{}.end)};
}

Op read_reshape(NodeReader& node) {
  promote_integers(node, "shape", 1, 5);
  return op::Reshape{node.flag("allowzero", false)};
}

template <class WithAxes>
Op read_with_axes(NodeReader& node) {
  promote_integers(node, "axes", 1, 13);
  return WithAxes{};
}

Op read_constant_of_shape(NodeReader& node) {
  return op::ConstantOfShape{node.has("value") ? node.tensor("value") : Tensor::zeros(DType::Float32, {1})};
}

Op read_range(NodeReader& node) {
  if (precision_of(node.dtype("stash_type", DType::Float32)) < precision_of(DType::Float32))
    unsupported("the reference has no Range that accumulates in less than float32");
  return op::Range{};
}

Op read_eye_like(NodeReader& node) { return op::EyeLike{node.dtype("dtype", DType::Undefined), node.integer("k", 0)}; }

const Rules kRules{
    {"Shape", read_shape},
    {"Size", [](NodeReader&) { return op::Size{}; }},
    {"Reshape", read_reshape},
    {"Flatten", [](NodeReader& node) { return op::Flatten{node.integer("axis", 1)}; }},
    {"Squeeze", read_with_axes<op::Squeeze>},
    {"Unsqueeze", read_with_axes<op::Unsqueeze>},
    {"ConstantOfShape", read_constant_of_shape},
    {"Range", read_range},
    {"EyeLike", read_eye_like},
};

}  // namespace
}  // namespace nodediff::onnx_io
