#include "importers/onnx/mend.h"

#include <onnx/onnx_pb.h>

#include <set>

#include "engine/ir/ops/invalid.h"
#include "engine/support/errors.h"
#include "engine/support/text.h"
#include "importers/onnx/graph_import.h"
#include "importers/onnx/proto_walk.h"

namespace nodediff {
namespace {

using onnx_io::ModelFile;

std::vector<std::string> reads_of(const onnx::NodeProto& node) {
  std::vector<std::string> names = onnx_io::captures_of(node);
  names.insert(names.end(), node.input().begin(), node.input().end());
  std::erase(names, "");
  return names;
}

/// Why the node cannot be imported even alone; empty if it can.
std::string own_flaw(const ModelFile& file, const onnx::NodeProto& node) {
  const auto alone = std::make_shared<ModelFile>(
      ModelFile{.path = file.path, .proto = std::make_shared<onnx::ModelProto>(), .opsets = file.opsets});
  *alone->proto->mutable_functions() = file.proto->functions();
  onnx::GraphProto& graph = *alone->proto->mutable_graph();
  *graph.add_node() = node;
  const std::vector<std::string> reads = reads_of(node);
  for (const std::string& name : std::set(reads.begin(), reads.end())) graph.add_input()->set_name(name);
  for (const std::string& name : node.output()) {
    if (!name.empty()) graph.add_output()->set_name(name);
  }
  try {
    onnx_io::import_graph(alone, false);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

/// By the name of a node. Each is left with only those inputs that are defined, and an operator that nothing has.
std::map<std::string, std::string> take_out_flaws(ModelFile& file) {
  onnx::GraphProto& graph = *file.proto->mutable_graph();
  onnx_io::NodeNames().assign(graph);
  std::map<std::string, std::string> flaws;
  std::map<std::string, const onnx::NodeProto*> makers;
  for (const auto& input : graph.input()) makers[input.name()];
  for (const auto& initializer : graph.initializer()) makers[initializer.name()];
  for (const auto& initializer : graph.sparse_initializer()) makers[initializer.values().name()];
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (std::string& output : *node.mutable_output()) {
      if (output.empty() || makers.emplace(output, &node).second) continue;
      flaws[(makers[output] != nullptr ? *makers[output] : node).name()] = text("tensor '{}' is defined twice", output);
      output += " of " + node.name();
    }
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    std::vector<std::string> reads = reads_of(node);
    std::erase_if(reads, [&](const std::string& name) {
      if (!makers.contains(name))
        flaws[node.name()] = text("node '{}' reads tensor '{}', which is undefined", node.name(), name);
      return !makers.contains(name);
    });
    if (!flaws.contains(node.name())) {
      std::string flaw = own_flaw(file, node);
      if (flaw.empty()) continue;
      flaws[node.name()] = std::move(flaw);
    }
    node.mutable_input()->Assign(reads.begin(), reads.end());
    node.clear_attribute();
    node.clear_domain();
    node.set_op_type(std::string(op::Invalid::kName));
  }
  for (const auto& output : graph.output()) {
    if (makers.contains(output.name())) continue;
    const std::string name = "no node for " + output.name();
    onnx_io::append_node(graph, name, std::string(op::Invalid::kName), {}, {output.name()});
    flaws[name] = text("no node gives output '{}'", output.name());
  }
  return flaws;
}

}  // namespace

std::shared_ptr<const Graph> import_mended(const std::string& path) {
  const std::shared_ptr<ModelFile> file = onnx_io::load_model_file(path);
  const std::map<std::string, std::string> flaws = take_out_flaws(*file);
  // Whatever an executor makes of the file itself, it is no right model.
  file->loadable = false;
  std::shared_ptr<Graph> graph;
  try {
    graph = std::make_shared<Graph>(*onnx_io::import_graph(file, true));
  } catch (const MachineTrouble&) {
    throw;
  } catch (const Error&) {
    return nullptr;
  }
  for (Node& node : graph->nodes) {
    if (flaws.contains(node.name)) node.op = op::Invalid{flaws.at(node.name)};
  }
  return graph;
}

}  // namespace nodediff
