#include "engine/analysis/repeats.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "engine/support/random.h"

namespace nodediff {
namespace {

/// A pattern with more nodes is taken to be like no other, which bounds the work in a wide graph.
constexpr std::size_t kLargestPattern = 256;

/// Of the node and of those before it that half a band holds.
std::uint64_t pattern_ending_at(const Structure& structure, NodeId last, const std::vector<std::uint64_t>& own) {
  const Graph& graph = structure.graph;
  std::unordered_map<NodeId, std::size_t> places{{last, 0}};
  std::uint64_t hash = 0;
  for (Members pending{last}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    hash = mix(hash, own[id]);
    for (const ValueId input : graph.nodes[id].inputs) {
      const NodeId producer = input == kAbsent || structure.is_fixed(input) ? kAbsent : graph.edges[input].producer;
      const bool inside = producer != kAbsent && structure.depth(producer) <= structure.depth(last) + kBandDepth / 2;
      if (inside && places.emplace(producer, places.size()).second) pending.push_back(producer);
      hash = mix(hash, inside ? places[producer] : 0);
    }
    if (places.size() > kLargestPattern) return mix(hash, last);
  }
  return hash;
}

}  // namespace

std::vector<bool> repeating_bands(const Structure& structure, const std::vector<Members>& bands,
                                  const Fingerprint& fingerprint) {
  const Graph& graph = structure.graph;
  std::vector<std::uint64_t> own(graph.nodes.size());
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    if (structure.role(id) != Structure::Role::Varying) continue;
    own[id] = node.fingerprint != 0 && node.bodies.empty() ? node.fingerprint : mix(0, id);
    for (const ValueId input : node.inputs) own[id] = mix(own[id], input != kAbsent ? fingerprint(input) : 0);
    for (const ValueId output : node.outputs) {
      const bool leaves = std::ranges::count(graph.outputs, output) > 0;
      own[id] = mix(own[id], output != kAbsent ? 2 * graph.edges[output].readers.size() + (leaves ? 1 : 0) : 0);
    }
  }
  std::unordered_set<std::uint64_t> seen;
  std::vector<bool> repeating;
  for (const Members& band : bands) {
    const auto depth_of = [&](NodeId node) { return structure.depth(node); };
    const int lowest = depth_of(std::ranges::min(band, {}, depth_of));
    const std::size_t before = seen.size();
    for (const NodeId node : band) {
      if (depth_of(node) < lowest + kBandDepth / 2) seen.insert(pattern_ending_at(structure, node, own));
    }
    repeating.push_back(seen.size() == before);
  }
  return repeating;
}

}  // namespace nodediff
