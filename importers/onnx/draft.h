#pragma once

#include <deque>
#include <span>

#include "importers/onnx/origin.h"
#include "importers/onnx/rewrite.h"

namespace nodediff::onnx_io {

inline constexpr const char* kProducer = "nodediff mix";

/// A model that is being written from the nodes of others. A tensor is converted where a reader wants another type,
/// once for all such readers.
class Draft {
 public:
  /// One tensor of the new model, under a name for each type that it is wanted in.
  struct Versions {
    std::string stem;
    /// The type that it is made in.
    DType dtype = DType::Undefined;
    /// Where it is made, and so converted.
    onnx::GraphProto* scope = nullptr;
    /// The edge of a constant, which is written in each type and never converted at run time.
    const Edge* constant = nullptr;
    std::map<DType, std::string> names;
  };
  /// What stands for an edge, and the type of that edge.
  struct Port {
    Versions* versions = nullptr;
    DType dtype = DType::Undefined;
  };
  /// By edge. Constants get theirs when they are first read.
  using Ports = std::vector<Port>;

  struct Narrowing {
    DType to = DType::Undefined;
    const std::unordered_set<const Node*>* nodes = nullptr;
    bool raises_masks = false;
    /// Constants in that type, which drafts share.
    std::map<const Edge*, Tensor>* constants = nullptr;
  };

  /// It has the inputs, outputs and metadata of `like`, and this version of the default domain.
  Draft(const Graph& like, const SeenTypes& types, int opset, Narrowing narrowing);

  /// Those of the inputs of `like`.
  Ports input_ports();
  /// Appends a node to the main graph. Its inputs must have ports, and its outputs get theirs.
  void add(const Graph& graph, NodeId node, Ports& ports);
  /// Takes the ports of the edges of `like`.
  std::shared_ptr<const Graph> finish(Ports& ports);

 private:
  std::string fresh(const std::string& stem);
  Port define(const std::string& stem, DType made, DType declared, onnx::GraphProto& scope);
  Port port_of(const Graph& graph, ValueId edge, Ports& ports, onnx::GraphProto& scope);
  const std::string& name_in(Versions& versions, DType dtype);
  Tensor constant_in(const Edge& edge, DType dtype) const;
  void write_constant(const std::string& name, const Tensor& tensor, onnx::GraphProto& scope);
  std::string with_mask_raised(const Versions& versions, DType dtype);
  std::vector<DType> types_of(const Graph& graph, std::span<const ValueId> edges) const;

  void add(const Graph& graph, NodeId id, Ports& ports, onnx::GraphProto& scope);
  void split_bias(onnx::NodeProto& gemm, onnx::GraphProto& scope);
  void add_call(const Graph& graph, const Node& node, Ports& ports, onnx::GraphProto& scope);
  void write_body(const Graph& body, const Ports& captured, const onnx::GraphProto& source, onnx::GraphProto& proto);
  void set_attributes(const Graph& graph, NodeId id, DType result, Ports& ports, onnx::NodeProto& proto,
                      onnx::GraphProto& scope);

  const Graph& like_;
  const SeenTypes& types_;
  Narrowing narrowing_;
  std::shared_ptr<ModelFile> file_;
  std::deque<Versions> versions_;
  std::map<std::pair<const Versions*, DType>, std::string> raised_;
  std::unordered_set<std::string> taken_;
  /// The names of tensors that no node makes, which cannot take that of an output.
  std::unordered_set<std::string> sources_;
};

}  // namespace nodediff::onnx_io
