#include "engine/analysis/windows.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace nodediff {
namespace {

using Role = Structure::Role;

bool leaves_graph(const Graph& graph, NodeId node) {
  return std::ranges::any_of(graph.nodes[node].outputs,
                             [&](ValueId output) { return std::ranges::count(graph.outputs, output) > 0; });
}

bool ends_piece(const Structure& structure, NodeId node, const std::function<bool(NodeId)>& is_discretiser) {
  const OpTraits& traits = structure.graph.nodes[node].op.traits();
  return structure.role(node) == Role::Varying &&
         (traits.discretises || (is_discretiser(node) && !is_half(*traits.cast)));
}

std::vector<Members> groups_of(std::map<int, Members>&& groups) {
  std::vector<Members> list;
  for (auto& [key, members] : groups) list.push_back(std::move(members));
  return list;
}

/// By depth, how many tensors pass from a deeper node to one that lies at most so deep.
std::vector<int> widths_by_depth(const Structure& structure) {
  std::vector<int> widths;
  for (const Edge& edge : structure.graph.edges) {
    if (edge.producer == kAbsent || structure.role(edge.producer) != Role::Varying) continue;
    const int made_at = structure.depth(edge.producer);
    int last_read_at = made_at;
    for (const NodeId reader : edge.readers) {
      if (structure.role(reader) == Role::Varying) last_read_at = std::min(last_read_at, structure.depth(reader));
    }
    widths.resize(std::max<std::size_t>(widths.size(), made_at + 1));
    for (int depth = last_read_at; depth < made_at; ++depth) ++widths[depth];
  }
  return widths;
}

/// The depths from `first` to `last`.
struct Depths {
  int first = 0;
  int last = 0;
};

/// From the outputs on. The two ends of the graph count as necks.
std::vector<Depths> necks_of(const Structure& structure) {
  constexpr int kNearby = kBandDepth / 2;
  const std::vector<int> widths = widths_by_depth(structure);
  const int deepest = static_cast<int>(widths.size()) - 1;
  std::vector<Depths> necks{{-1, -1}};
  for (int depth = 0; depth <= deepest; ++depth) {
    const auto nearby =
        std::span(widths).first(std::min(depth + kNearby + 1, deepest)).subspan(std::max(depth - kNearby, 0));
    if (depth < deepest && widths[depth] > std::ranges::min(nearby)) continue;
    if (necks.back().last + 1 < depth) necks.push_back({depth, depth});
    necks.back().last = depth;
  }
  return necks;
}

}  // namespace

void fix_inputs(Window& window, const std::function<bool(ValueId)>& is_fixed) {
  const auto fixed = std::ranges::stable_partition(window.inputs, std::not_fn(is_fixed));
  window.constants.insert(window.constants.end(), fixed.begin(), fixed.end());
  window.inputs.erase(fixed.begin(), fixed.end());
}

std::vector<Members> bands(const Structure& structure) {
  // From the inputs on, so that the reference's values are needed in the order in which they are computed.
  std::map<int, Members> groups;
  for (NodeId node = 0; node < std::ssize(structure.graph.nodes); ++node) {
    if (structure.role(node) != Role::Varying) continue;
    groups[-2 * (structure.depth(node) / kBandDepth) - 1].push_back(node);
    groups[-2 * ((structure.depth(node) + kBandDepth / 2) / kBandDepth)].push_back(node);
  }
  return groups_of(std::move(groups));
}

std::vector<Members> pieces_between_discretisers(const Structure& structure,
                                                 const std::function<bool(NodeId)>& is_discretiser) {
  const Graph& graph = structure.graph;
  std::vector<NodeId> parent(graph.nodes.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](NodeId node) {
    while (parent[node] != node) node = parent[node] = parent[parent[node]];
    return node;
  };
  std::vector<bool> cuts(graph.nodes.size());
  for (NodeId node = 0; node < std::ssize(graph.nodes); ++node) {
    if (structure.role(node) != Role::Varying) continue;
    cuts[node] = ends_piece(structure, node, is_discretiser);
    for (const ValueId input : graph.nodes[node].inputs) {
      const NodeId producer = input == kAbsent || structure.is_fixed(input) ? kAbsent : graph.edges[input].producer;
      if (producer == kAbsent || cuts[producer]) continue;
      const auto [first, second] = std::minmax({root(node), root(producer)});
      parent[second] = first;
    }
  }
  std::map<int, Members> groups;
  if (std::ranges::count(cuts, true) == 0) return {};
  for (NodeId node = 0; node < std::ssize(graph.nodes); ++node) {
    if (structure.role(node) == Role::Varying) groups[root(node)].push_back(node);
  }
  return groups_of(std::move(groups));
}

Members near_discretisers(const Structure& structure, const Members& piece,
                          const std::function<bool(NodeId)>& is_discretiser) {
  std::set<int> depths;
  for (NodeId node = 0; node < std::ssize(structure.graph.nodes); ++node) {
    if (ends_piece(structure, node, is_discretiser)) depths.insert(structure.depth(node));
  }
  Members near;
  std::ranges::copy_if(piece, std::back_inserter(near), [&](NodeId node) {
    return depths.upper_bound(structure.depth(node) - kBandDepth) !=
           depths.lower_bound(structure.depth(node) + kBandDepth);
  });
  return near;
}

std::vector<Members> neighbouring_pieces(const Structure& structure, const std::vector<Members>& pieces) {
  constexpr int kRun = 3;
  const Graph& graph = structure.graph;
  std::vector<int> piece_of(graph.nodes.size(), -1);
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    for (const NodeId node : pieces[i]) piece_of[node] = static_cast<int>(i);
  }
  // By node, since a piece that carries a residual may reach across many others.
  std::vector<int> levels(graph.nodes.size());
  std::map<int, Members> groups;
  for (auto node = static_cast<NodeId>(graph.nodes.size()); node-- > 0;) {
    if (piece_of[node] < 0) continue;
    for (const ValueId output : graph.nodes[node].outputs) {
      for (const NodeId reader : output == kAbsent ? Members() : graph.edges[output].readers) {
        if (piece_of[reader] >= 0)
          levels[node] = std::max(levels[node], levels[reader] + (piece_of[reader] != piece_of[node] ? 1 : 0));
      }
    }
    for (int first = std::max(0, levels[node] - kRun + 1); first <= levels[node]; ++first)
      groups[-first].push_back(node);
  }
  // Where steps lie this far apart, the bands hold each of them with all that could be fused around it.
  std::erase_if(groups, [](const auto& group) { return group.second.size() > kLargeWindow; });
  for (auto& [key, members] : groups) std::ranges::reverse(members);
  return groups_of(std::move(groups));
}

std::vector<Members> layers(const Structure& structure) {
  const std::vector<Depths> necks = necks_of(structure);
  std::vector<Members> found;
  for (std::size_t i = necks.size(); i-- > 2;) {
    // It ends with all of a neck, such as a normalisation and its quantiser. It begins with the last node of one, since
    // a step that is tipped early makes the most noise.
    const Depths depths{necks[i - 2].first + 1, necks[i].first + 1};
    if (depths.last - depths.first <= kBandDepth / 2) continue;
    Members& members = found.emplace_back();
    for (NodeId node = 0; node < std::ssize(structure.graph.nodes); ++node) {
      const int depth = structure.depth(node);
      if (structure.role(node) == Role::Varying && depth >= depths.first && depth <= depths.last)
        members.push_back(node);
    }
  }
  return found;
}

Members all_members(const Structure& structure) {
  Members members;
  for (NodeId node = 0; node < std::ssize(structure.graph.nodes); ++node) {
    if (structure.graph.is_constant(node)) continue;
    if (structure.role(node) != Role::Constant || leaves_graph(structure.graph, node)) members.push_back(node);
  }
  return members;
}

std::vector<bool> edges_between_bands(const Structure& structure) {
  const Graph& graph = structure.graph;
  const auto half_band = [&](NodeId node) { return structure.depth(node) / (kBandDepth / 2); };
  std::vector<bool> crosses(graph.edges.size());
  for (ValueId id = 0; id < std::ssize(graph.edges); ++id) {
    const Edge& edge = graph.edges[id];
    crosses[id] =
        edge.producer != kAbsent && !structure.is_fixed(id) && std::ranges::any_of(edge.readers, [&](NodeId reader) {
          return structure.role(reader) == Role::Varying && half_band(reader) != half_band(edge.producer);
        });
  }
  return crosses;
}

std::vector<bool> edges_wanted(const Structure& structure, bool with_bands) {
  const Graph& graph = structure.graph;
  std::vector<bool> wanted = with_bands ? edges_between_bands(structure) : std::vector<bool>(graph.edges.size());
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (structure.role(id) != Role::Varying) continue;
    const Node& node = graph.nodes[id];
    const bool chooses = structure.is_discretiser(id, DType::Float64) || structure.is_decider(id);
    for (const ValueId input : node.inputs) {
      if (input == kAbsent || graph.edges[input].producer == kAbsent || structure.is_fixed(input)) continue;
      if (chooses || (with_bands && node.op.traits().dequantize)) wanted[input] = true;
    }
  }
  return wanted;
}

Window cut_window(const Structure& structure, const Members& members, const std::vector<char>& bypassed,
                  Quantisers quantisers) {
  const bool pairs = quantisers == Quantisers::Together;
  const Graph& graph = structure.graph;
  std::set<NodeId> nodes;
  std::vector<NodeId> pending;
  const auto add = [&](NodeId node) {
    if (node != kAbsent && bypassed[node] == 0 && !graph.is_constant(node) && nodes.insert(node).second)
      pending.push_back(node);
  };
  std::ranges::for_each(members, add);
  while (!pending.empty()) {
    const NodeId id = pending.back();
    const Node& node = graph.nodes[id];
    pending.pop_back();
    for (const ValueId input : node.inputs) {
      const NodeId producer = input == kAbsent ? kAbsent : graph.edges[input].producer;
      if (producer == kAbsent) continue;
      // A product that lost one operand's dequantiser is no longer an integer product, and gets another kernel.
      const OpTraits& before = graph.nodes[producer].op.traits();
      const bool paired =
          pairs && (node.op.traits().dequantize ? before.quantize : node.op.traits().product && before.dequantize);
      if (paired || structure.role(producer) == Role::Constant) add(producer);
    }
    if (!pairs || !node.op.traits().quantize || structure.role(id) != Role::Varying || node.outputs[0] == kAbsent)
      continue;
    for (const NodeId reader : graph.edges[node.outputs[0]].readers) {
      if (graph.nodes[reader].op.traits().dequantize) add(reader);
    }
  }

  Window window = window_of(graph, {nodes.begin(), nodes.end()});
  // The constant-only nodes are copies. As outputs they would keep an optimiser from folding them.
  const auto is_copy = [&](ValueId edge) {
    const NodeId producer = graph.edges[edge].producer;
    return structure.role(producer) == Role::Constant && !std::ranges::binary_search(members, producer);
  };
  // Nor does the model ask for an output that nothing reads, such as Dropout's mask. The node pass has judged it.
  const auto is_used = [&](ValueId edge) { return structure.is_used(edge); };
  std::erase_if(window.outputs, [&](ValueId edge) {
    return !is_used(edge) && std::ranges::any_of(graph.nodes[graph.edges[edge].producer].outputs, is_used);
  });
  std::erase_if(window.outputs, is_copy);
  std::erase_if(window.shared_outputs, is_copy);
  fix_inputs(window, [&](ValueId edge) { return structure.is_fixed(edge); });
  return window;
}

}  // namespace nodediff
