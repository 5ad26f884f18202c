#include "engine/analysis/structure.h"

#include <algorithm>
#include <set>

#include "engine/ir/ops/invalid.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

bool holds_random(const Node& node) {
  return node.op.traits().random || std::ranges::any_of(node.bodies, [](const auto& body) {
           return std::ranges::any_of(body->nodes, holds_random);
         });
}

}  // namespace

Structure::Structure(const Graph& source) : graph(source), depths_(source.nodes.size()) {
  for (const Node& node : graph.nodes) {
    random_.push_back(holds_random(node));
    // An invalid node may have lost the input that varies.
    Role role = random_.back() || node.op.get_if<op::Invalid>() != nullptr ? Role::Varying : Role::Constant;
    for (const ValueId input : node.inputs) {
      if (input != kAbsent && !graph.edges[input].constant)
        role = std::max(role, producer(input) != nullptr ? roles_[graph.edges[input].producer] : Role::Varying);
    }
    roles_.push_back(node.op.traits().reads_shape ? std::min(role, Role::ShapeDerived) : role);
  }
  for (auto node = static_cast<NodeId>(graph.nodes.size()); node-- > 0;) {
    for (const ValueId output : graph.nodes[node].outputs) {
      if (output == kAbsent) continue;
      for (const NodeId reader : graph.edges[output].readers) {
        if (roles_[reader] == Role::Varying) depths_[node] = std::max(depths_[node], depths_[reader] + 1);
      }
    }
  }
}

const Node* Structure::producer(ValueId edge) const {
  return edge == kAbsent || graph.edges[edge].producer == kAbsent ? nullptr : &graph.nodes[graph.edges[edge].producer];
}

bool Structure::is_made_by(std::span<const NodeId> nodes, ValueId edge) const {
  return edge != kAbsent && std::ranges::binary_search(nodes, graph.edges[edge].producer);
}

bool Structure::is_fixed(ValueId edge) const {
  if (edge == kAbsent || graph.edges[edge].constant) return true;
  return graph.edges[edge].producer != kAbsent && roles_[graph.edges[edge].producer] != Role::Varying;
}

bool Structure::is_used(ValueId edge) const {
  return edge != kAbsent && (!graph.edges[edge].readers.empty() || std::ranges::count(graph.outputs, edge) > 0);
}

bool Structure::is_discretiser(NodeId node, DType input) const {
  const Node& self = graph.nodes[node];
  const OpTraits& traits = self.op.traits();
  if (!is_real(input)) return false;
  if (traits.discretises) return true;
  if (!traits.cast || *traits.cast == input) return false;
  if (is_integer(*traits.cast) || (is_real(*traits.cast) && bits_of(*traits.cast) <= 8)) return true;
  if (!is_half(*traits.cast) || self.outputs.empty() || self.outputs[0] == kAbsent) return false;
  // Arithmetic may take a half at a higher precision. A round trip has no purpose but to round.
  const std::vector<NodeId>& readers = graph.edges[self.outputs[0]].readers;
  return !readers.empty() &&
         std::ranges::all_of(readers, [&](NodeId reader) { return graph.nodes[reader].op.traits().cast.has_value(); });
}

bool Structure::is_decider(NodeId node) const {
  const OpTraits& traits = graph.nodes[node].op.traits();
  return traits.decider || traits.cast == DType::Bool;
}

std::vector<NodeId> Structure::ancestors(std::span<const NodeId> nodes, std::span<const ValueId> edges) const {
  const auto is_outside = [&](ValueId edge) { return !is_made_by(nodes, edge); };
  std::vector<ValueId> inside;
  std::ranges::remove_copy_if(edges, std::back_inserter(inside), is_outside);
  return nodes_to(graph, std::move(inside), is_outside);
}

std::vector<NodeId> nodes_to(const Graph& graph, std::vector<ValueId> edges,
                             const std::function<bool(ValueId)>& stops) {
  std::set<NodeId> nodes;
  while (!edges.empty()) {
    const Edge& next = graph.edges[edges.back()];
    edges.pop_back();
    if (next.producer == kAbsent || next.constant || !nodes.insert(next.producer).second) continue;
    for (const ValueId input : graph.nodes[next.producer].inputs) {
      if (input != kAbsent && !stops(input)) edges.push_back(input);
    }
  }
  return {nodes.begin(), nodes.end()};
}

Window window_to(const Graph& graph, std::vector<ValueId> edges, const std::function<bool(ValueId)>& stops) {
  Window window = window_of(graph, nodes_to(graph, edges, stops));
  if (window.nodes.empty() && edges.size() == 1)
    (graph.edges[edges[0]].constant ? window.constants : window.inputs) = edges;
  window.outputs = std::move(edges);
  window.shared_outputs.clear();
  return window;
}

bool branches_on_values(const Graph& graph) {
  const Structure structure(graph);
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return (node.bodies.size() > 1 && !structure.is_fixed(node.inputs[0])) ||
           std::ranges::any_of(node.bodies, [](const auto& body) { return branches_on_values(*body); });
  });
}

std::string wanted_inputs(const Graph& graph) {
  std::vector<std::string> inputs;
  inputs.reserve(graph.inputs.size());
  for (const ValueId input : graph.inputs)
    inputs.push_back(text("{} {}", graph.edges[input].name, to_string(graph.edges[input].type)));
  return inputs.empty() ? "no inputs" : join(inputs, ", ");
}

}  // namespace nodediff
