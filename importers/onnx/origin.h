#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "nodediff/graph.h"

namespace onnx {
class AttributeProto;
class FunctionProto;
class GraphProto;
class ModelProto;
class NodeProto;
class OperatorSetIdProto;
class SparseTensorProto;
class TensorProto;
class TypeProto;
}  // namespace onnx

namespace nodediff::onnx_io {

/// A parsed model.
struct ModelFile {
  /// Empty for a model from memory.
  std::string path;
  /// Another program can load the file by its path, as it cannot text or a pipe.
  bool loadable = false;
  std::shared_ptr<onnx::ModelProto> proto;
  /// The main graph's large initializers, whose data was never copied into `proto`.
  std::unordered_map<const onnx::TensorProto*, Tensor> detached;
  /// By domain, the default one being "".
  std::map<std::string, int> opsets;
};

/// Throws Error with the cause, but without the file's name.
std::shared_ptr<ModelFile> load_model_file(const std::string& path);
std::shared_ptr<ModelFile> parse_model(std::string_view bytes);
/// Adds the types that ONNX's shape inference can find. A model that it rejects keeps those that it had.
void infer_static_types(ModelFile& file);

struct OnnxOrigin final : Origin {
  std::shared_ptr<const ModelFile> file;
  /// What the nodes are read by. A function has its own.
  std::map<std::string, int> opsets;
  /// Within a function, the copy of it that was made for this call and holds the nodes.
  std::shared_ptr<const onnx::GraphProto> instance;
  /// One per node of the graph.
  std::vector<const onnx::NodeProto*> nodes;
  /// Initializers that are listed as inputs too, which keeps an optimiser from folding them.
  std::unordered_set<ValueId> overridable;
  bool is_main = false;
};

/// Throws Unsupported for a graph that did not come from ONNX.
const OnnxOrigin& origin_of(const Graph& graph);

}  // namespace nodediff::onnx_io
