#include "driver/mix/pins.h"

#include "engine/support/text.h"

namespace nodediff::mix_precision {
namespace {

bool matches(std::string_view pattern, std::string_view name) {
  std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  for (std::size_t end = star; star != std::string_view::npos;) {
    name.remove_prefix(end);
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) break;
    const std::size_t found = name.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    end = found + star;
  }
  return name.ends_with(pattern);
}

/// Those in bodies too.
void list_nodes(const Graph& graph, std::vector<const Node*>& nodes) {
  for (const Node& node : graph.nodes) {
    nodes.push_back(&node);
    for (const auto& body : node.bodies) list_nodes(*body, nodes);
  }
}

}  // namespace

Pins pinned_nodes(const Graph& graph, std::span<const std::string> patterns) {
  std::vector<const Node*> nodes;
  list_nodes(graph, nodes);
  std::vector<const Node*> pinned;
  for (const std::string& pattern : patterns) {
    const std::size_t before = pinned.size();
    for (const Node* node : nodes) {
      if (node->op_type != pattern && !matches(pattern, node->name)) continue;
      pinned.push_back(node);
      for (const auto& body : node->bodies) list_nodes(*body, pinned);
    }
    if (pinned.size() > before) continue;
    std::vector<std::string> known;
    for (const Node* node : nodes) known.insert(known.end(), {node->name, node->op_type});
    fail("--keep: the model has no node or operator '{}'{}", pattern, suggestion(pattern, known));
  }
  return {pinned.begin(), pinned.end()};
}

}  // namespace nodediff::mix_precision
