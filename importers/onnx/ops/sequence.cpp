#include "engine/ir/ops/sequence.h"

#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

op::MakeOptional read_optional(NodeReader& node) {
  Type type = node.has("type") ? node.type("type") : Type{};
  type.optional = true;
  return {type};
}

const Rules kRules{
    {"SequenceEmpty", [](NodeReader& node) { return op::MakeSequence{node.dtype("dtype", DType::Float32)}; }},
    {"SequenceConstruct", [](NodeReader&) { return op::MakeSequence{}; }},
    {"SequenceInsert", [](NodeReader&) { return op::SequenceInsert{}; }},
    {"SequenceErase", [](NodeReader&) { return op::SequenceErase{}; }},
    {"SequenceAt", [](NodeReader&) { return op::SequenceAt{}; }},
    {"SequenceLength", [](NodeReader&) { return op::SequenceLength{}; }},
    {"SplitToSequence",
     [](NodeReader& node) { return op::SplitToSequence{node.integer("axis", 0), node.flag("keepdims", true)}; }},
    {"ConcatFromSequence",
     [](NodeReader& node) { return op::ConcatFromSequence{node.integer("axis"), node.flag("new_axis", false)}; }},
    {"Optional", read_optional},
    {"OptionalHasElement", [](NodeReader&) { return op::OptionalHasElement{}; }},
    {"OptionalGetElement", [](NodeReader&) { return op::OptionalGetElement{}; }},
};

}  // namespace
}  // namespace nodediff::onnx_io
