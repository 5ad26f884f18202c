#include "engine/analysis/repeats.h"

#include <algorithm>
#include <set>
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

/// Lays a pattern on another part of the graph, spreading from one pair of nodes along the edges that vary.
class Overlay {
 public:
  Overlay(const Structure& structure, const Members& pattern)
      : structure_(structure), graph_(structure.graph), pattern_(pattern) {}

  /// The nodes that the part around its last one covers, with that on `anchor`; none if it does not fit there.
  Members at(NodeId anchor) && {
    if (!pair(pattern_.back(), anchor)) return {};
    while (!pending_.empty()) {
      const auto [own, other] = pending_.back();
      pending_.pop_back();
      if (!spread(graph_.edges[own], graph_.edges[other])) return {};
    }
    return {site_.begin(), site_.end()};
  }

 private:
  bool is_inside(NodeId node) const { return std::ranges::binary_search(pattern_, node); }

  bool spread(const Edge& own, const Edge& other) {
    if (is_inside(own.producer) && (other.producer == kAbsent || !pair(own.producer, other.producer))) return false;
    return std::ranges::all_of(own.readers, [&](NodeId reader) {
      return !is_inside(reader) || std::ranges::any_of(other.readers, [&](NodeId like) { return pair(reader, like); });
    });
  }

  /// Changes nothing unless they fit.
  bool pair(NodeId own, NodeId other) {
    if (const auto known = nodes_.find(own); known != nodes_.end()) return known->second == other;
    const Node& first = graph_.nodes[own];
    const Node& second = graph_.nodes[other];
    const auto fits = [&](ValueId a, ValueId b) {
      if (a == kAbsent || b == kAbsent) return a == b;
      const auto known = edges_.find(a);
      return known != edges_.end() ? known->second == b : structure_.is_fixed(a) == structure_.is_fixed(b);
    };
    if (site_.contains(other) || first.op_type != second.op_type || first.fingerprint != second.fingerprint ||
        !std::ranges::equal(first.inputs, second.inputs, fits) ||
        !std::ranges::equal(first.outputs, second.outputs, fits))
      return false;
    nodes_[own] = other;
    site_.insert(other);
    follow(first.inputs, second.inputs);
    follow(first.outputs, second.outputs);
    return true;
  }

  void follow(std::span<const ValueId> own, std::span<const ValueId> other) {
    for (std::size_t i = 0; i < own.size(); ++i) {
      // Whether two nodes share a constant is the exporter's whim.
      if (own[i] == kAbsent || (structure_.is_fixed(own[i]) && !is_inside(graph_.edges[own[i]].producer))) continue;
      if (edges_.emplace(own[i], other[i]).second) pending_.emplace_back(own[i], other[i]);
    }
  }

  const Structure& structure_;
  const Graph& graph_;
  const Members& pattern_;
  /// From the pattern's to the site's.
  std::unordered_map<NodeId, NodeId> nodes_;
  std::unordered_map<ValueId, ValueId> edges_;
  std::set<NodeId> site_;
  std::vector<std::pair<ValueId, ValueId>> pending_;
};

/// Those that hang together, the largest first.
std::vector<Members> parts_of(const Structure& structure, Members pattern) {
  std::vector<Members> parts;
  while (!pattern.empty()) {
    const Members& part = parts.emplace_back(Overlay(structure, pattern).at(pattern.back()));
    if (part.empty()) return {};
    std::erase_if(pattern, [&](NodeId node) { return std::ranges::binary_search(part, node); });
  }
  std::ranges::stable_sort(parts, std::greater(), &Members::size);
  return parts;
}

std::vector<Members> places_of(const Structure& structure, const Members& part, const std::vector<char>& excluded) {
  std::vector<Members> places;
  for (NodeId anchor = 0; anchor < std::ssize(structure.graph.nodes); ++anchor) {
    Members place = Overlay(structure, part).at(anchor);
    if (place.size() == part.size() && std::ranges::none_of(place, [&](NodeId node) { return excluded[node] != 0; }))
      places.push_back(std::move(place));
  }
  return places;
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

std::vector<Members> sites_like(const Structure& structure, const Members& pattern, const std::vector<char>& excluded) {
  const std::vector<Members> parts = parts_of(structure, pattern);
  if (parts.empty()) return {};
  std::vector<Members> sites = places_of(structure, parts[0], excluded);
  std::erase(sites, parts[0]);
  for (const Members& part : std::span(parts).subspan(1)) {
    std::vector<Members> places = places_of(structure, part, excluded);
    const bool follows = part.back() > parts[0].back();
    if (!follows) std::ranges::reverse(places);
    std::vector<Members> joined;
    for (const Members& site : sites) {
      const auto beside = std::ranges::find_if(places, [&](const Members& place) {
        return (place.back() > site.back()) == follows && std::ranges::find_first_of(place, site) == place.end();
      });
      if (beside != places.end()) std::ranges::merge(site, *beside, std::back_inserter(joined.emplace_back()));
    }
    sites = std::move(joined);
  }
  return sites;
}

}  // namespace nodediff
