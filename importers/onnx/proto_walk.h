#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "importers/onnx/origin.h"

// What reading and writing the protobuf of a model have in common.

namespace nodediff::onnx_io {

/// The default domain has two names; this gives "".
std::string canonical_domain(const std::string& domain);
/// A version that is too large for an int counts as the largest.
int known_version(const onnx::OperatorSetIdProto& opset);
/// Where external data lies; empty for a model from memory.
std::string folder_of(const ModelFile& file);

/// Says where a tensor's data lies.
void set_external(onnx::TensorProto& proto, const std::string& file, std::size_t offset, std::size_t length);

onnx::NodeProto& append_node(onnx::GraphProto& graph, const std::string& name, const std::string& op_type,
                             const std::vector<std::string>& inputs, const std::vector<std::string>& outputs);
void import_opset(onnx::ModelProto& model, const std::string& domain, int version);

/// The graph's own nodes, then those of its subgraphs, level by level.
std::vector<onnx::NodeProto*> all_nodes(onnx::GraphProto& graph);
/// Null if the list has none of this name.
const onnx::AttributeProto* find_attribute(const auto& attributes, std::string_view name) {
  for (const auto& attribute : attributes) {
    if (attribute.name() == name) return &attribute;
  }
  return nullptr;
}

/// The outer names that a node's bodies read, each once.
std::vector<std::string> captures_of(const onnx::NodeProto& node);

/// Keeps node names unique across all graphs of a model.
class NodeNames {
 public:
  /// Puts `prefix` before each name. Unnamed nodes, and all but the first of a name, get a new one.
  void assign(onnx::GraphProto& graph, const std::string& prefix = "");

 private:
  std::unordered_set<std::string> taken_;
};

}  // namespace nodediff::onnx_io
