#include "engine/pairing/by_name.h"

#include <algorithm>
#include <unordered_map>

#include "engine/ir/ops/invalid.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// Per edge: whether it is one of `sources` or may be made from one. An invalid node may have lost the input that it
/// read.
std::vector<bool> descendants(const Graph& graph, const std::vector<ValueId>& sources) {
  std::vector<bool> reached(graph.edges.size());
  for (const ValueId source : sources) reached[source] = true;
  for (const Node& node : graph.nodes) {
    const auto varies = [&](ValueId input) { return input != kAbsent && reached[input]; };
    if (std::ranges::none_of(node.inputs, varies) && node.op.get_if<op::Invalid>() == nullptr) continue;
    for (const ValueId output : node.outputs) {
      if (output != kAbsent) reached[output] = true;
    }
  }
  return reached;
}

bool read_only_by(const Graph& graph, ValueId edge, bool OpTraits::* trait) {
  const std::vector<NodeId>& readers = graph.edges[edge].readers;
  return !readers.empty() && std::ranges::all_of(readers, [&](NodeId reader) {
    const Node& node = graph.nodes[reader];
    return node.op.traits().*trait && node.inputs.front() == edge && node.outputs.size() == 1 &&
           node.outputs[0] != kAbsent;
  });
}

/// What the rest of a model sees of a tensor that it only quantises and dequantises. The rounding belongs to the
/// stretch that made the tensor, and its clipping may have replaced a Relu.
std::vector<ValueId> after_quantisation(const Graph& graph, ValueId edge) {
  if (!read_only_by(graph, edge, &OpTraits::quantize)) return {edge};
  std::vector<ValueId> restored;
  for (const NodeId quantize : graph.edges[edge].readers) {
    const ValueId codes = graph.nodes[quantize].outputs.front();
    if (!read_only_by(graph, codes, &OpTraits::dequantize)) return {edge};
    for (const NodeId dequantize : graph.edges[codes].readers)
      restored.push_back(graph.nodes[dequantize].outputs.front());
  }
  return restored;
}

/// For each of `edges`, its namesake among `others`. Those left over pair in order, if they are equally many.
std::vector<ValueId> counterparts(const Graph& graph, const std::vector<ValueId>& edges, const Graph& other_graph,
                                  const std::vector<ValueId>& others) {
  std::vector<ValueId> found;
  std::vector<ValueId> left = others;
  for (const ValueId edge : edges) {
    const auto named = std::ranges::find_if(
        others, [&](ValueId other) { return other_graph.edges[other].name == graph.edges[edge].name; });
    found.push_back(named != others.end() ? *named : kAbsent);
    std::erase(left, found.back());
  }
  if (std::ranges::count(found, kAbsent) != std::ssize(left)) return found;
  for (const ValueId other : left) *std::ranges::find(found, kAbsent) = other;
  return found;
}

}  // namespace

Pairing::Pairing(const Graph& original, const Graph& converted) : original_(original), converted_(converted) {
  pair_inputs();
  pair_outputs();
  // What is made from constants alone is a weight, which a rewrite may change.
  const std::vector<bool> varies = descendants(original, original.inputs);
  const std::vector<bool> converted_varies = descendants(converted, converted.inputs);
  std::unordered_map<std::string, ValueId> by_name;
  for (ValueId edge = 0; edge < std::ssize(original.edges); ++edge) {
    if (varies[edge] && original.edges[edge].producer != kAbsent) by_name[original.edges[edge].name] = edge;
  }
  for (ValueId edge = 0; edge < std::ssize(converted.edges); ++edge) {
    const auto named = by_name.find(converted.edges[edge].name);
    if (named == by_name.end() || !converted_varies[edge] || contains(edge)) continue;
    const bool was_quantised = read_only_by(original, named->second, &OpTraits::quantize);
    for (const ValueId seen : was_quantised ? std::vector{edge} : after_quantisation(converted, edge))
      add(seen, named->second);
  }
}

void Pairing::add(ValueId converted, ValueId original) {
  if (originals_.emplace(converted, original).second) paired_originals_.insert(original);
}

void Pairing::drop(ValueId pair) {
  paired_originals_.erase(paired_originals_.find(original_of(pair)));
  originals_.erase(pair);
}

void Pairing::pair_inputs() {
  const std::vector<ValueId> found = counterparts(converted_, converted_.inputs, original_, original_.inputs);
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Edge& input = converted_.edges[converted_.inputs[i]];
    require(found[i] != kAbsent, "the original has no input '{}' (it takes {})", input.name, wanted_inputs(original_));
    const Type& type = original_.edges[found[i]].type;
    const auto agree = [](const Dimension& a, const Dimension& b) {
      return a.is_open() || b.is_open() || a.size == b.size;
    };
    require(!type.dimensions || !input.type.dimensions ||
                std::ranges::equal(*type.dimensions, *input.type.dimensions, agree),
            "input '{}' is {}, but the original's is {}", input.name, to_string(input.type), to_string(type));
    add(converted_.inputs[i], found[i]);
  }
}

void Pairing::pair_outputs() {
  const std::vector<ValueId> found = counterparts(converted_, converted_.outputs, original_, original_.outputs);
  require(std::ranges::count(found, kAbsent) < std::ssize(found), "it has no output in common with the original");
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i] != kAbsent) add(converted_.outputs[i], found[i]);
  }
}

std::vector<ValueId> Pairing::results() const {
  std::vector<ValueId> pairs;
  for (const auto& [pair, original] : originals_) {
    if (original_.edges[original].producer != kAbsent && !original_.edges[original].constant) pairs.push_back(pair);
  }
  std::ranges::stable_sort(pairs, {}, [&](ValueId pair) { return converted_.edges[pair].producer; });
  return pairs;
}

bool Pairing::is_output(ValueId pair) const { return std::ranges::count(converted_.outputs, pair) > 0; }

Subgraph Pairing::stretches_to(const std::vector<ValueId>& pairs, const std::set<ValueId>& skipped) const {
  const auto originals_of = [&](const auto& edges) {
    std::vector<ValueId> originals;
    for (const ValueId edge : edges) originals.push_back(original_of(edge));
    return originals;
  };
  Window copy = window_to(converted_, pairs, [&](ValueId edge) { return contains(edge) && !skipped.contains(edge); });
  const std::vector<ValueId> fed = originals_of(copy.inputs);
  std::set<ValueId> passed;
  for (const ValueId pair : skipped) passed.insert(original_of(pair));
  // What the copy computes for itself from those inputs, the original must too, or its rounding would have no budget.
  const std::vector<bool> recomputed = descendants(original_, fed);
  Window window = window_to(original_, originals_of(pairs), [&](ValueId edge) {
    return std::ranges::count(fed, edge) > 0 || (paired_originals_.contains(edge) && !passed.contains(edge) &&
                                                 (!recomputed[edge] || is_integer(original_.edges[edge].type.dtype)));
  });
  return {std::move(window), std::move(copy)};
}

Subgraph Pairing::join(const Structure& original, const Members& members, const std::vector<char>& bypassed) const {
  const auto is_paired = [&](ValueId edge) { return paired_originals_.contains(edge); };
  std::set<ValueId> pairs;
  for (const auto& [pair, edge] : originals_) {
    if (std::ranges::binary_search(members, original_.edges[edge].producer) &&
        converted_.edges[pair].producer != kAbsent &&
        std::ranges::none_of(window_to(original_, {edge}, is_paired).nodes,
                             [&](NodeId node) { return bypassed[node] != 0; }))
      pairs.insert(pair);
  }
  // Only what is read outside comes out, so that the rest can be fused.
  const Window all = window_of(converted_, window_to(converted_, {pairs.begin(), pairs.end()}, [&](ValueId edge) {
                                             return contains(edge);
                                           }).nodes);
  const auto is_joined = [&](ValueId edge) { return pairs.contains(edge); };
  std::vector<ValueId> outputs;
  std::ranges::copy_if(all.outputs, std::back_inserter(outputs), is_joined);
  Subgraph subgraph = stretches_to(outputs, pairs);
  std::ranges::copy_if(all.shared_outputs, std::back_inserter(subgraph.copy->shared_outputs), is_joined);
  fix_inputs(subgraph.window, [&](ValueId edge) { return original.is_fixed(edge); });
  fix_inputs(*subgraph.copy, [&](ValueId pair) { return original.is_fixed(original_of(pair)); });
  subgraph.joined = true;
  return subgraph;
}

}  // namespace nodediff
