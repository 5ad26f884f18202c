#include "driver/converted/pairing.h"

#include <algorithm>
#include <unordered_map>

#include "engine/generate/settings.h"
#include "engine/support/text.h"
#include "importers/onnx/import.h"

namespace nodediff::converted {
namespace {

/// Per edge: whether it is one of `sources` or is made from one.
std::vector<bool> descendants(const Graph& graph, const std::vector<ValueId>& sources) {
  std::vector<bool> reached(graph.edges.size());
  for (const ValueId source : sources) reached[source] = true;
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.inputs, [&](ValueId input) { return input != kAbsent && reached[input]; })) continue;
    for (const ValueId output : node.outputs) {
      if (output != kAbsent) reached[output] = true;
    }
  }
  return reached;
}

/// The nodes that make `edge`, back to the edges at which `stops` holds.
template <class Stops>
Window window_to(const Graph& graph, ValueId edge, const Stops& stops) {
  std::set<NodeId> nodes;
  std::vector<ValueId> wanted{edge};
  while (!wanted.empty()) {
    const Edge& next = graph.edges[wanted.back()];
    wanted.pop_back();
    if (next.producer == kAbsent || next.constant || !nodes.insert(next.producer).second) continue;
    for (const ValueId input : graph.nodes[next.producer].inputs) {
      if (input != kAbsent && !stops(input)) wanted.push_back(input);
    }
  }
  Window window = window_of(graph, {nodes.begin(), nodes.end()});
  if (nodes.empty()) (graph.edges[edge].constant ? window.constants : window.inputs).push_back(edge);
  window.outputs = {edge};
  window.shared_outputs.clear();
  return window;
}

bool read_only_by(const Graph& graph, ValueId edge, std::string_view op_type) {
  const std::vector<NodeId>& readers = graph.edges[edge].readers;
  return !readers.empty() && std::ranges::all_of(readers, [&](NodeId reader) {
    const Node& node = graph.nodes[reader];
    return node.op_type == op_type && node.inputs.front() == edge && node.outputs.size() == 1 &&
           node.outputs[0] != kAbsent;
  });
}

/// What the rest of a model sees of a tensor that it only quantises and dequantises. The rounding belongs to the
/// stretch that made the tensor, and its clipping may have replaced a Relu.
std::vector<ValueId> after_quantisation(const Graph& graph, ValueId edge) {
  if (!read_only_by(graph, edge, "QuantizeLinear")) return {edge};
  std::vector<ValueId> restored;
  for (const NodeId quantize : graph.edges[edge].readers) {
    const ValueId codes = graph.nodes[quantize].outputs.front();
    if (!read_only_by(graph, codes, "DequantizeLinear")) return {edge};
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

Pairing::Pairing(const Graph& original, const Graph& converted)
    : original_(original), converted_(converted), varies_(descendants(original, original.inputs)) {
  pair_inputs();
  pair_outputs();
  // What is made from constants alone is a weight, which a rewrite may change.
  const std::vector<bool> converted_varies = descendants(converted, converted.inputs);
  std::unordered_map<std::string, ValueId> by_name;
  for (ValueId edge = 0; edge < std::ssize(original.edges); ++edge) {
    if (varies_[edge] && original.edges[edge].producer != kAbsent) by_name[original.edges[edge].name] = edge;
  }
  for (ValueId edge = 0; edge < std::ssize(converted.edges); ++edge) {
    const auto named = by_name.find(converted.edges[edge].name);
    if (named == by_name.end() || !converted_varies[edge] || contains(edge)) continue;
    const bool was_quantised = read_only_by(original, named->second, "QuantizeLinear");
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
    require(found[i] != kAbsent, "{}: the original has no input '{}' (it takes {})", file_of(converted_), input.name,
            inputs::wanted_inputs(original_));
    const Type& type = original_.edges[found[i]].type;
    const auto agree = [](const Dimension& a, const Dimension& b) {
      return a.is_open() || b.is_open() || a.size == b.size;
    };
    require(!type.dimensions || !input.type.dimensions ||
                std::ranges::equal(*type.dimensions, *input.type.dimensions, agree),
            "{}: input '{}' is {}, but the original's is {}", file_of(converted_), input.name, to_string(input.type),
            to_string(type));
    add(converted_.inputs[i], found[i]);
  }
}

void Pairing::pair_outputs() {
  const std::vector<ValueId> found = counterparts(converted_, converted_.outputs, original_, original_.outputs);
  require(std::ranges::count(found, kAbsent) < std::ssize(found), "{}: it has no output in common with the original",
          file_of(converted_));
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

bool Pairing::is_constant_only(NodeId original) const {
  return std::ranges::none_of(original_.nodes[original].inputs,
                              [&](ValueId input) { return input != kAbsent && varies_[input]; });
}

Stretch Pairing::stretch_to(ValueId pair, const std::set<ValueId>& skipped) const {
  Stretch stretch;
  stretch.converted =
      window_to(converted_, pair, [&](ValueId edge) { return contains(edge) && !skipped.contains(edge); });
  std::vector<ValueId> fed;
  for (const ValueId input : stretch.converted.inputs) fed.push_back(original_of(input));
  // What the copy computes for itself from those inputs, the original must too, or its rounding would have no budget.
  const std::vector<bool> recomputed = descendants(original_, fed);
  stretch.original = window_to(original_, original_of(pair), [&](ValueId edge) {
    const DType dtype = original_.edges[edge].type.dtype;
    return std::ranges::count(fed, edge) > 0 ||
           (paired_originals_.contains(edge) && (!recomputed[edge] || is_integer(dtype)));
  });
  return stretch;
}

}  // namespace nodediff::converted
