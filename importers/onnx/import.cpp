#include "importers/onnx/import.h"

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

std::string file_of(const Graph& graph) {
  const auto* origin = dynamic_cast<const onnx_io::OnnxOrigin*>(graph.origin.get());
  return origin != nullptr && origin->is_main ? origin->file->path : "";
}

}  // namespace nodediff
