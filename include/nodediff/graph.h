#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "nodediff/op.h"
#include "nodediff/value.h"

namespace nodediff {

using ValueId = std::int32_t;
using NodeId = std::int32_t;

/// An input or output that was left out, or a producer that does not exist.
inline constexpr std::int32_t kAbsent = -1;

struct Graph;

struct Edge {
  std::string name;
  Type type;
  NodeId producer = kAbsent;
  /// In graph order, each once.
  std::vector<NodeId> readers;
  /// Set for an initializer and for the output of a Constant node.
  Value constant;
  /// A constant that the importer made from an attribute. It is not in the file.
  bool synthetic = false;
};

struct Node {
  /// Unique in the model.
  std::string name;
  std::string op_type;
  std::string domain;
  Op op;
  /// The last `captures` of them are outer values that the bodies read.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::size_t captures = 0;
  /// Each body takes its own inputs, then all of the node's captures.
  std::vector<std::shared_ptr<const Graph>> bodies;
  /// Equal for nodes with the same operator and attributes, or 0.
  std::uint64_t fingerprint = 0;
};

/// What an importer keeps, so that it can hand out parts of the original file.
struct Origin {
  virtual ~Origin() = default;
};

struct Graph {
  std::string name;
  /// In topological order.
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  /// What must be fed, which leaves out initializers. In a body the last `captures` of them are outer values.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::size_t captures = 0;
  std::shared_ptr<const Origin> origin;

  /// These search by name, and give kAbsent where there is none.
  NodeId find_node(std::string_view node_name) const;
  ValueId find_edge(std::string_view edge_name) const;
  /// A Constant node. Its output counts as an initializer, so it is never checked and is part of no window.
  bool is_constant(NodeId node) const;
};

/// A part of a graph that an executor runs in one go: one node, a stretch, or all of it.
struct Window {
  const Graph* graph = nullptr;
  /// In topological order.
  std::vector<NodeId> nodes;
  /// Fed on each run.
  std::vector<ValueId> inputs;
  /// Fixed when the window is prepared.
  std::vector<ValueId> constants;
  std::vector<ValueId> outputs;
  /// Outputs with several readers outside. An optimiser must see a second reader, lest the cut enable a new fusion.
  std::vector<ValueId> shared_outputs;
  /// Empty, or one per output, for formats that must declare them.
  std::vector<Type> output_types;
  /// The model as it stands, so that an outside executor can be given the file itself.
  bool untouched = false;
  /// It is loaded as it would be in use: it will be run several times, perhaps on other shapes, and may use all cores.
  bool as_deployed = false;
};

/// The window that is the whole graph.
Window whole_window(const Graph& graph);
/// Just these nodes. What they read from outside becomes inputs and constants; the outputs are all that is read
/// outside or not at all.
Window window_of(const Graph& graph, std::vector<NodeId> nodes);

}  // namespace nodediff
