#include "engine/trial/copy/pairs_by_value.h"

#include <algorithm>

#include "engine/pairing/by_value.h"
#include "engine/support/errors.h"

namespace nodediff {
namespace {

/// What one quantised layer may lose.
constexpr double kQuantisedTolerance = 0.15;

/// The copy's tensors on the context's inputs. The reference computes them, and the executor those that it cannot.
class CopyValues {
 public:
  CopyValues(const Context& context, Copy& copy, const Structure& structure)
      : copy_(copy), values_(copy.converted, context.reference.oracle), lost_(copy.converted.edges.size()) {
    values_.set_checkpoints(edges_between_bands(structure));
    for (const ValueId input : copy.converted.inputs)
      values_.pin(input, retyped(context.reference.get(copy.pairing.original_of(input)), copy.type_of_pair(input)));
  }

  /// Absent where nothing can compute it.
  Value get(ValueId edge) {
    for (const NodeId last = copy_.converted.edges[edge].producer; next_ <= last; ++next_) evaluate(next_);
    return lost_[edge] ? Value() : values_.get(edge);
  }

 private:
  void evaluate(NodeId id) {
    const Node& node = copy_.converted.nodes[id];
    const auto is_lost = [&](ValueId input) { return input != kAbsent && lost_[input]; };
    if (copy_.converted.is_constant(id) || (std::ranges::none_of(node.inputs, is_lost) && computes(id))) return;
    for (const ValueId output : node.outputs) {
      if (output != kAbsent) lost_[output] = true;
    }
  }

  bool computes(NodeId id) {
    const Window window = window_of(copy_.converted, {id});
    try {
      const Values outputs = values_.get(window.outputs);
      for (std::size_t i = 0; i < outputs.size(); ++i) values_.offer(window.outputs[i], outputs[i], true);
      return true;
    } catch (const InvalidInputs&) {
      return false;
    } catch (const Unsupported&) {
      const Result<Outputs> outputs = copy_.run({window, values_.get(window.inputs), values_.get(window.constants)});
      if (outputs) values_.pin(window.outputs, outputs->values);
      return static_cast<bool>(outputs);
    }
  }

  Copy& copy_;
  Reference values_;
  std::vector<bool> lost_;
  NodeId next_ = 0;
};

/// The tensors that could stand for one of the original's. Codes do not, nor does a value on its way to or from
/// another type: the rounding belongs to the stretch that made it.
std::vector<ValueId> pairable_edges(const Copy& copy, const Structure& structure) {
  const Graph& graph = copy.converted;
  const bool quantised = loss_of(copy.whole(copy.original)) == Loss::Quantised;
  std::vector<ValueId> edges;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (structure.role(id) == Structure::Role::Constant) continue;
    const OpTraits& traits = graph.nodes[id].op.traits();
    for (const ValueId edge : graph.nodes[id].outputs) {
      if (!structure.is_used(edge)) continue;
      const std::vector<NodeId>& readers = graph.edges[edge].readers;
      const auto quantises = [&](NodeId reader) { return graph.nodes[reader].op.traits().quantize; };
      const bool in_transit =
          traits.cast || structure.is_fixed(edge) ||
          (quantised && (traits.quantize || (!readers.empty() && std::ranges::all_of(readers, quantises))));
      if (copy.pairing.contains(edge) || !in_transit) edges.push_back(edge);
    }
  }
  return edges;
}

}  // namespace

bool names_pair_little(const Copy& copy) {
  const std::vector<ValueId> edges = pairable_edges(copy, Structure(copy.converted));
  const auto paired = std::ranges::count_if(edges, [&](ValueId edge) { return copy.pairing.contains(edge); });
  const auto made = std::ranges::count_if(copy.original.edges,
                                          [](const Edge& edge) { return edge.producer != kAbsent && !edge.constant; });
  return 2 * paired < std::min(std::ssize(edges), made);
}

PairChanges pair_copy_by_value(const Context& context, Copy& copy) {
  const Structure structure(copy.converted);
  Pairing& pairing = copy.pairing;
  std::vector<ValueId> edges = copy.converted.inputs;
  std::ranges::copy(pairable_edges(copy, structure), std::back_inserter(edges));
  CopyValues values(context, copy, structure);
  std::map<ValueId, int> positions;
  std::vector<Observation> observations;
  PairingPriors priors{.tolerance = rounding_tolerance_in(copy.converted, copy.conditions({}).arithmetic),
                       .stopped = context.settings.stopped};
  if (loss_of(copy.whole(copy.original)) == Loss::Quantised) priors.tolerance = kQuantisedTolerance;
  for (const ValueId edge : edges) {
    const int position = static_cast<int>(observations.size());
    Observation& observation = observations.emplace_back([&values, edge] { return values.get(edge); });
    const auto stops = [&](ValueId each) { return positions.contains(each) || structure.is_fixed(each); };
    for (const ValueId input : window_to(copy.converted, {edge}, stops).inputs) {
      if (positions.contains(input)) observation.reads.push_back(positions[input]);
    }
    positions[edge] = position;
    if (!pairing.contains(edge)) continue;
    (copy.converted.edges[edge].producer == kAbsent ? priors.inputs : priors.hints)
        .emplace(pairing.original_of(edge), position);
  }
  const Observations observed(std::move(observations), Layouts::Same);
  const Matches matches = pair_by_value(context.structure, context.reference.get(context.graph.inputs),
                                        context.reference.oracle, observed, priors);

  // By edge of the copy. Of several that hold the same, it keeps its namesake, or else takes the first.
  std::map<ValueId, ValueId> found;
  for (const auto& [original, like] : matches.pairs) {
    const ValueId edge = edges[like.observation];
    const bool is_named = pairing.contains(edge) && pairing.original_of(edge) == original;
    const auto is_earlier = [&](ValueId other) {
      return pairing.contains(edge) && pairing.original_of(edge) == other
                 ? true
                 : context.graph.edges[other].producer < context.graph.edges[original].producer;
    };
    if (is_named || (observed[like.observation].distinctive && !context.structure.is_fixed(original) &&
                     !(found.contains(edge) && is_earlier(found[edge]))))
      found[edge] = original;
  }
  PairChanges changes;
  for (const ValueId edge : edges) {
    if (copy.converted.edges[edge].producer == kAbsent || (pairing.is_output(edge) && pairing.contains(edge))) continue;
    const ValueId before = pairing.contains(edge) ? pairing.original_of(edge) : kAbsent;
    // A name that nothing contradicts stands.
    const auto keeps_name = [&] {
      const auto match = matches.pairs.find(before);
      const int named = priors.hints.at(before);
      return observed[named].dtype == DType::Undefined ||
             (match != matches.pairs.end() && match->second.observation == named);
    };
    const ValueId now = found.contains(edge) ? found[edge] : before != kAbsent && keeps_name() ? before : kAbsent;
    if (now == before) continue;
    if (before != kAbsent) pairing.drop(edge);
    if (now != kAbsent) pairing.add(edge, now);
    (now != kAbsent ? changes.paired : changes.parted)
        .push_back(context.graph.edges[now != kAbsent ? now : before].name);
  }
  return changes;
}

}  // namespace nodediff
