#include "engine/ir/ops/cast.h"

#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

op::Cast read_cast(NodeReader& node, DType to) {
  return {to, node.flag("saturate", true), node.choice<op::Cast::RoundMode>("round_mode", {"up", "down", "nearest"}),
          node.opset() >= 24};
}

const Rules kRules{
    {"Cast", [](NodeReader& node) { return read_cast(node, node.dtype("to")); }},
    {"CastLike", [](NodeReader& node) { return read_cast(node, DType::Undefined); }},
    {"BitCast", [](NodeReader& node) { return op::BitCast{node.dtype("to")}; }},
};

}  // namespace
}  // namespace nodediff::onnx_io
