#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "nodediff/graph.h"

namespace nodediff {

inline constexpr int kNewestOpset = 27;

struct ImportOptions {
  /// Run ONNX's shape inference, so that inner edges get static types. A check has no need of them.
  bool infer_types = false;
};

/// Throws Error, naming the file and the cause.
std::shared_ptr<const Graph> import_model(const std::string& path, const ImportOptions& options = {});
/// The same for a serialised model with no external data.
std::shared_ptr<const Graph> import_model_bytes(std::string_view bytes, const ImportOptions& options = {});

/// The file that this graph is the whole of; empty for a body or a model that came from memory.
std::string file_of(const Graph& graph);

}  // namespace nodediff
