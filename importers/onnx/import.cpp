#include "importers/onnx/import.h"

#include <algorithm>

#include "engine/support/text.h"
#include "importers/onnx/graph_import.h"

namespace nodediff {
namespace onnx_io {

const OnnxOrigin& origin_of(const Graph& graph) {
  const auto* origin = dynamic_cast<const OnnxOrigin*>(graph.origin.get());
  if (origin == nullptr) unsupported("the graph did not come from an ONNX model");
  return *origin;
}

}  // namespace onnx_io

namespace {

/// Of the default domain. A function may import another than its caller.
int latest_opset(const Graph& graph) {
  const auto* origin = dynamic_cast<const onnx_io::OnnxOrigin*>(graph.origin.get());
  int latest = origin != nullptr && origin->opsets.contains("") ? origin->opsets.at("") : 0;
  for (const Node& node : graph.nodes) {
    for (const auto& body : node.bodies) latest = std::max(latest, latest_opset(*body));
  }
  return latest;
}

}  // namespace

std::shared_ptr<const Graph> import_model(const std::string& path, const ImportOptions& options) {
  try {
    return onnx_io::import_graph(onnx_io::load_model_file(path), options.infer_types);
  } catch (const std::runtime_error& error) {
    if (std::string_view(error.what()).starts_with(path + ": ")) throw;
    fail("{}: {}", path, error.what());
  }
}

std::shared_ptr<const Graph> import_model_bytes(std::string_view bytes, const ImportOptions& options) {
  return onnx_io::import_graph(onnx_io::parse_model(bytes), options.infer_types);
}

std::vector<std::string> import_warnings(const Graph& graph) {
  const int opset = latest_opset(graph);
  if (opset <= kNewestOpset) return {};
  return {
      text("opset {} is newer than this nodediff, so its nodes are judged as in opset {}; an operator that has "
           "changed since may give a false finding",
           opset, kNewestOpset)};
}

std::string file_of(const Graph& graph) {
  const auto* origin = dynamic_cast<const onnx_io::OnnxOrigin*>(graph.origin.get());
  return origin != nullptr && origin->is_main && origin->file->loadable ? origin->file->path : "";
}

}  // namespace nodediff
