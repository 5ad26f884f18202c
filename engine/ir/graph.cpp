#include "nodediff/graph.h"

#include <algorithm>
#include <unordered_set>

#include "engine/ir/ops/basic.h"

namespace nodediff {

NodeId Graph::find_node(std::string_view node_name) const {
  const auto found = std::ranges::find(nodes, node_name, &Node::name);
  return found == nodes.end() ? kAbsent : static_cast<NodeId>(found - nodes.begin());
}

ValueId Graph::find_edge(std::string_view edge_name) const {
  const auto found = std::ranges::find(edges, edge_name, &Edge::name);
  return found == edges.end() ? kAbsent : static_cast<ValueId>(found - edges.begin());
}

bool Graph::is_constant(NodeId node) const { return nodes[node].op.get_if<op::Constant>() != nullptr; }

Window whole_window(const Graph& graph) {
  Window window;
  window.graph = &graph;
  window.inputs = graph.inputs;
  window.outputs = graph.outputs;
  window.untouched = true;
  for (NodeId node = 0; node < std::ssize(graph.nodes); ++node) {
    if (!graph.is_constant(node)) window.nodes.push_back(node);
  }
  for (ValueId edge = 0; edge < std::ssize(graph.edges); ++edge) {
    if (graph.edges[edge].constant) window.constants.push_back(edge);
  }
  return window;
}

Window window_of(const Graph& graph, std::vector<NodeId> nodes) {
  std::ranges::sort(nodes);
  const auto inside = [&](NodeId node) { return std::ranges::binary_search(nodes, node); };
  Window window;
  window.graph = &graph;
  std::unordered_set<ValueId> seen;
  for (const NodeId node : nodes) {
    for (const ValueId input : graph.nodes[node].inputs) {
      if (input == kAbsent || inside(graph.edges[input].producer) || !seen.insert(input).second) continue;
      (graph.edges[input].constant ? window.constants : window.inputs).push_back(input);
    }
    for (const ValueId output : graph.nodes[node].outputs) {
      if (output == kAbsent) continue;
      const std::vector<NodeId>& readers = graph.edges[output].readers;
      const auto outside =
          std::ssize(readers) - std::ranges::count_if(readers, inside) + std::ranges::count(graph.outputs, output);
      if (outside > 0 || readers.empty()) window.outputs.push_back(output);
      if (outside > 1 && nodes.size() > 1) window.shared_outputs.push_back(output);
    }
  }
  window.nodes = std::move(nodes);
  return window;
}

}  // namespace nodediff
