#include "engine/ir/ops/indexing.h"

#include "engine/ir/ops/variants.h"
#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

op::ScatterReduction read_reduction(NodeReader& node) {
  return node.choice<op::ScatterReduction>("reduction", {"none", "add", "mul", "max", "min"});
}

bool averages(NodeReader& node) { return node.string("reduction", "") == "mean"; }

Op read_scatter_nd(NodeReader& node) {
  return averages(node) ? Op(op::ScatterMean{}) : Op(op::ScatterND{read_reduction(node)});
}

Op read_scatter_elements(NodeReader& node) {
  if (averages(node)) return op::ScatterMean{node.integer("axis", 0)};
  return op::ScatterElements{node.integer("axis", 0), read_reduction(node)};
}

std::optional<std::int64_t> optional_axis(NodeReader& node) {
  return node.has("axis") ? std::optional(node.integer("axis")) : std::nullopt;
}

const Rules kRules{
    {"Gather", [](NodeReader& node) { return op::Gather{node.integer("axis", 0)}; }},
    {"GatherElements", [](NodeReader& node) { return op::GatherElements{node.integer("axis", 0)}; }},
    {"GatherND", [](NodeReader& node) { return op::GatherND{node.integer("batch_dims", 0)}; }},
    {"Scatter", read_scatter_elements},
    {"ScatterElements", read_scatter_elements},
    {"ScatterND", read_scatter_nd},
    {"OneHot", [](NodeReader& node) { return op::OneHot{node.integer("axis", -1), node.opset() >= 11}; }},
    {"Compress", [](NodeReader& node) { return op::Compress{optional_axis(node)}; }},
    {"NonZero", [](NodeReader&) { return op::NonZero{}; }},
    {"Unique", [](NodeReader& node) { return op::Unique{optional_axis(node), node.flag("sorted", true)}; }},
};

}  // namespace
}  // namespace nodediff::onnx_io
