#pragma once

#include <functional>
#include <span>
#include <vector>

#include "nodediff/graph.h"

namespace nodediff {

/// What a graph's wiring says about its nodes.
class Structure {
 public:
  enum class Role {
    /// Computed from constants alone.
    Constant,
    /// Computed from shapes and constants.
    ShapeDerived,
    Varying,
  };

  explicit Structure(const Graph& source);

  Role role(NodeId node) const { return roles_[node]; }
  /// Null for an edge that is absent, or that no node makes.
  const Node* producer(ValueId edge) const;
  /// Whether one of the sorted nodes makes it.
  bool is_made_by(std::span<const NodeId> nodes, ValueId edge) const;
  /// It is absent, or does not depend on the values of the inputs.
  bool is_fixed(ValueId edge) const;
  /// Whether a node reads it or the graph gives it out.
  bool is_used(ValueId edge) const;
  /// The longest path to an output, in nodes that vary.
  int depth(NodeId node) const { return depths_[node]; }
  /// The node, or one in its bodies, has no right values.
  bool is_random(NodeId node) const { return random_[node]; }

  /// Whether it is a discretiser: it rounds its input 0, which has this type, to a grid.
  bool is_discretiser(NodeId node, DType input) const;
  /// Whether it makes a discrete choice, if it has real inputs.
  bool is_decider(NodeId node) const;

  /// Those of the sorted `nodes` that `edges` are computed from, without leaving them.
  std::vector<NodeId> ancestors(std::span<const NodeId> nodes, std::span<const ValueId> edges) const;

  const Graph& graph;

 private:
  std::vector<Role> roles_;
  std::vector<int> depths_;
  std::vector<bool> random_;
};

/// The sorted nodes that make `edges`, back to the constants and to the edges at which `stops` holds.
std::vector<NodeId> nodes_to(const Graph& graph, std::vector<ValueId> edges, const std::function<bool(ValueId)>& stops);
/// The same as a window, whose outputs are those edges.
Window window_to(const Graph& graph, std::vector<ValueId> edges, const std::function<bool(ValueId)>& stops);

/// Whether the values of the inputs, and not just their shapes, may decide which bodies run.
bool branches_on_values(const Graph& graph);

/// "x float32[batch,3], mask int64[batch]"
std::string wanted_inputs(const Graph& graph);

}  // namespace nodediff
