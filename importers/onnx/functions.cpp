#include "importers/onnx/functions.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "engine/platform/memory.h"
#include "engine/support/text.h"
#include "importers/onnx/graph_import.h"
#include "importers/onnx/proto_walk.h"

namespace nodediff::onnx_io {
namespace {

/// About what an imported node takes.
constexpr double kBytesPerNode = 1024;

/// An attribute that refers to one which has neither a value nor a default is left out.
void resolve_references(onnx::NodeProto& node, const onnx::FunctionProto& function, const onnx::NodeProto& call) {
  auto& attributes = *node.mutable_attribute();
  for (int i = attributes.size(); i-- > 0;) {
    const std::string& reference = attributes[i].ref_attr_name();
    if (reference.empty()) continue;
    const onnx::AttributeProto* value = find_attribute(call.attribute(), reference);
    if (value == nullptr) value = find_attribute(function.attribute_proto(), reference);
    if (value == nullptr) {
      attributes.DeleteSubrange(i, 1);
      continue;
    }
    const std::string name = attributes[i].name();
    attributes[i] = *value;
    attributes[i].set_name(name);
  }
}

}  // namespace

Functions::Functions(const onnx::ModelProto& model) {
  for (const onnx::FunctionProto& function : model.functions())
    functions_[{canonical_domain(function.domain()), function.name(), function.overload()}] = &function;
  if (functions_.empty()) return;
  Sizes known;
  Size total;
  for (const onnx::NodeProto& node : model.graph().node()) {
    add_expansion(node, 0, known, total);
    require(total.nodes <= kMostNodes && total.bytes <= kMostBytes,
            "node '{}' ({}): the model's functions expand to more than {} nodes or 4 GiB", node.name(), node.op_type(),
            kMostNodes);
    if (total.nodes * kBytesPerNode + total.bytes <= static_cast<double>(memory_limit())) continue;
    throw OutOfMemory(text(
        "node '{}' ({}): the model's functions expand to {} nodes, which exceed the memory limit of {}; raise --memory",
        node.name(), node.op_type(), total.nodes, size_text(memory_limit())));
  }
}

void Functions::add_expansion(const onnx::NodeProto& node, int depth, Sizes& known, Size& total) const {
  // The import itself refuses such nesting, and functions that call themselves.
  if (depth > kDeepestNesting) return;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    for (const onnx::NodeProto& inner : attribute.g().node()) add_expansion(inner, depth + 1, known, total);
  }
  const onnx::FunctionProto* function = find(node);
  if (function == nullptr) return;
  const auto [entry, added] = known.try_emplace(function);
  if (added) {
    Size size{static_cast<double>(function->node_size()), static_cast<double>(function->ByteSizeLong())};
    for (const onnx::NodeProto& inner : function->node()) add_expansion(inner, depth + 1, known, size);
    entry->second = size;
  }
  total = {total.nodes + entry->second.nodes, total.bytes + entry->second.bytes};
}

const onnx::FunctionProto* Functions::find(const onnx::NodeProto& call) const {
  if (functions_.empty()) return nullptr;
  const auto found = functions_.find({canonical_domain(call.domain()), call.op_type(), call.overload()});
  return found == functions_.end() ? nullptr : found->second;
}

std::shared_ptr<onnx::GraphProto> Functions::instantiate(const onnx::FunctionProto& function,
                                                         const onnx::NodeProto& call) {
  require(call.input_size() <= function.input_size() && call.output_size() <= function.output_size(),
          "function {} has only {} and {}", function.name(), counted(function.input_size(), "input"),
          counted(function.output_size(), "output"));
  auto graph = std::make_shared<onnx::GraphProto>();
  graph->set_name(function.name());
  *graph->mutable_node() = function.node();
  *graph->mutable_value_info() = function.value_info();
  std::unordered_set<std::string> absent;
  for (int i = 0; i < function.input_size(); ++i) {
    if (i < call.input_size() && !call.input(i).empty()) {
      graph->add_input()->set_name(function.input(i));
    } else {
      absent.insert(function.input(i));
    }
  }
  for (int i = 0; i < call.output_size(); ++i) graph->add_output()->set_name(function.output(i));

  // Innermost first, since resolving a reference replaces whatever graph the attribute held.
  const std::vector<onnx::NodeProto*> nodes = all_nodes(*graph);
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    resolve_references(**node, function, call);
    for (std::string& input : *(*node)->mutable_input()) {
      if (absent.contains(input)) input.clear();
    }
  }
  nodes_ += nodes.size();
  bytes_ += graph->ByteSizeLong();
  require(nodes_ <= kMostNodes && bytes_ <= kMostBytes, "the model's functions expand to more than {} nodes or 4 GiB",
          kMostNodes);
  return graph;
}

}  // namespace nodediff::onnx_io
