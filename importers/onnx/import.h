#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "nodediff/graph.h"

namespace nodediff {

/// The nodes of a later opset are read as in this one.
inline constexpr int kNewestOpset = 29;

struct ImportOptions {
  /// Run ONNX's shape inference, so that inner edges get static types. A check has no need of them.
  bool infer_types = false;
};

/// Throws Error, naming the file and the cause.
std::shared_ptr<const Graph> import_model(const std::string& path, const ImportOptions& options = {});
/// The same for a serialised model with no external data.
std::shared_ptr<const Graph> import_model_bytes(std::string_view bytes, const ImportOptions& options = {});

/// What the user should know about how the model was read.
std::vector<std::string> import_warnings(const Graph& graph);

/// The file that this graph is the whole of; empty for a body or a model that came from memory.
std::string file_of(const Graph& graph);

}  // namespace nodediff
