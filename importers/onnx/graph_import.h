#pragma once

#include <memory>

#include "importers/onnx/origin.h"

namespace nodediff::onnx_io {

/// How deep subgraphs and function calls may nest, the main graph included.
inline constexpr int kDeepestNesting = 100;
/// A subgraph lies three messages deeper than its parent. The rest leaves room for types, and for a refusal by name.
inline constexpr int kDeepestMessage = 4 * kDeepestNesting;

/// The model's main graph. It first gives the file's nodes unique names.
std::shared_ptr<const Graph> import_graph(const std::shared_ptr<ModelFile>& file, bool infer_types);

}  // namespace nodediff::onnx_io
