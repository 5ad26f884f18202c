#include "engine/search/drift.h"

#include <algorithm>

#include "engine/ir/statistics.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// Next to a mask's huge values an error looks smaller than any rounding, and is no base for a factor.
constexpr double kNoticeable = 1e-18;
/// A node's own rounding can double the error that it was given.
constexpr double kAmplifies = 2;
/// Nodes in one load, all of whose results are then held.
constexpr std::size_t kMostAtOnce = 128;
constexpr std::size_t kGrowth = 2;

bool is_numeric(const Value& value) {
  return value.is_tensor() && (is_real(value.dtype()) || is_integer(value.dtype()));
}

bool has_own_values(const Context& context, const Candidate& candidate, NodeId node) {
  return !candidate.ledger->gives_nothing(node) && !context.structure.is_random(node);
}

/// The candidate's outputs, or nothing where the reference's must take their place.
Values run_on_own_values(const Context& context, const Candidate& candidate, const Window& window,
                         const std::unordered_map<ValueId, OwnResult>& own) {
  if (!has_own_values(context, candidate, window.nodes[0])) return {};
  Values inputs;
  for (const ValueId input : window.inputs)
    inputs.push_back(own.contains(input) ? own.at(input).value : context.reference.get(input));
  const auto run = candidate.source->run({window, inputs, context.reference.get(window.constants)});
  return run ? run->values : Values{};
}

using Results = std::unordered_map<ValueId, Value>;

/// The results of all these nodes from one load. A compiler gets what is fixed folded in. Nothing if that does not run.
std::optional<Results> run_at_once(const Context& context, const Candidate& candidate, std::span<const NodeId> nodes,
                                   const std::unordered_map<ValueId, OwnResult>& own) {
  const bool folds = candidate.source->traits.compiles;
  Members members;
  std::vector<ValueId> outputs;
  for (const NodeId id : nodes) {
    const bool is_folded = folds && context.structure.role(id) != Structure::Role::Varying;
    if (is_folded || !has_own_values(context, candidate, id)) continue;
    members.push_back(id);
    std::ranges::copy(window_of(context.graph, {id}).outputs, std::back_inserter(outputs));
  }
  Results results;
  if (members.empty()) return results;
  Window window = window_of(context.graph, members);
  window.outputs = outputs;
  window.shared_outputs.clear();
  if (folds) fix_inputs(window, [&](ValueId edge) { return context.structure.is_fixed(edge); });
  const Values values = run_on_own_values(context, candidate, window, own);
  if (values.empty()) return std::nullopt;
  for (std::size_t i = 0; i < values.size(); ++i) results[outputs[i]] = values[i];
  return results;
}

/// The results of as many of the first nodes as run at once, and their number.
std::pair<Results, std::size_t> run_next(const Context& context, const Candidate& candidate,
                                         std::span<const NodeId> nodes,
                                         const std::unordered_map<ValueId, OwnResult>& own) {
  for (std::size_t count = nodes.size();; count /= 2) {
    std::optional<Results> results = run_at_once(context, candidate, nodes.first(count), own);
    if (results || count == 1) return {std::move(results).value_or(Results()), count};
  }
}

/// The same as `run_on_own_values` by the oracle, and nothing where the node reads only the reference's values.
Values evaluate_on_own_values(const Context& context, const Window& window,
                              const std::unordered_map<ValueId, OwnResult>& own) {
  if (std::ranges::none_of(window.inputs, [&](ValueId input) { return own.contains(input); })) return {};
  const Node& node = context.graph.nodes[window.nodes[0]];
  const Values operands = operands_of(
      node, [&](ValueId input) { return own.contains(input) ? own.at(input).value : context.reference.get(input); });
  const Result<Expected> result = context.reference.oracle.evaluate(node, operands, {.values_only = true});
  return result ? pick(window.outputs, node.outputs, result->values) : Values();
}

Remark locate(const Context& context, NodeId amplifier, double factor) {
  // Alone, each node rounds as declared. A choice may flip only when they run together.
  for (NodeId id = 0; factor < kAmplifies && id < std::ssize(context.graph.nodes); ++id) {
    const Node& node = context.graph.nodes[id];
    if (context.structure.role(id) == Structure::Role::Varying &&
        (context.structure.is_decider(id) || node.op.traits().discretises))
      return remark(Code::DriftFlipsChoice, {node.name, node.op_type});
  }
  if (amplifier == kAbsent) return remark(Code::Drift);
  const Node& node = context.graph.nodes[amplifier];
  return remark(Code::DriftAmplified, {node.name, node.op_type, text("{:.3g}", factor)});
}

}  // namespace

void run_on_own_results(const Context& context, const Candidate& candidate, const Members& nodes, OwnNodes which,
                        const std::function<bool(const OwnResult&)>& visit) {
  const Graph& graph = context.graph;
  std::unordered_map<ValueId, OwnResult> own;
  const ExecutorTraits& traits = candidate.source->traits;
  const bool packs = which == OwnNodes::AllNodes && (traits.compiles || traits.packing > 1);
  Results packed;
  std::size_t packed_until = 0;
  std::size_t width = kMostAtOnce;
  std::vector<bool> left_out(graph.edges.size());
  for (std::size_t place = 0; place < nodes.size(); ++place) {
    if (packs && place == packed_until) {
      width = std::min({width, static_cast<std::size_t>(traits.packing), nodes.size() - place});
      std::tie(packed, width) = run_next(context, candidate, std::span(nodes).subspan(place, width), own);
      packed_until += width;
      // Behind what spoiled a load, the loads grow again.
      width = std::min(kGrowth * width, kMostAtOnce);
    }
    const NodeId id = nodes[place];
    const Window window = window_of(graph, {id});
    Values outputs;
    if (std::ranges::any_of(window.inputs, [&](ValueId input) { return left_out[input]; })) {
      for (const ValueId output : window.outputs) left_out[output] = true;
    } else if (packs) {
      for (const ValueId output : window.outputs) {
        if (packed.contains(output)) outputs.push_back(packed.at(output));
      }
    } else if (which == OwnNodes::AllNodes || candidate.ledger->bypassed()[id] != 0) {
      outputs = run_on_own_values(context, candidate, window, own);
    } else {
      outputs = evaluate_on_own_values(context, window, own);
    }
    double before = 0;
    for (const ValueId input : window.inputs) {
      if (own.contains(input)) before = std::max(before, own[input].error);
      if (graph.edges[input].readers.back() == id) own.erase(input);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Value right = context.reference.get(window.outputs[i]);
      if (compare_form(right, outputs[i]).fault) continue;
      OwnResult result{window.outputs[i], outputs[i].dense(), 0, before};
      if (is_numeric(right)) result.error = relative_error(right.tensor(), result.value.tensor());
      left_out[result.edge] = !visit(result);
      if (!graph.edges[result.edge].readers.empty()) own[window.outputs[i]] = std::move(result);
    }
  }
}

Remark trace_drift(const Context& context, const Candidate& candidate) {
  const Graph& graph = context.graph;
  NodeId amplifier = kAbsent;
  double factor = 1;
  run_on_own_results(context, candidate, whole_window(graph).nodes, OwnNodes::AllNodes, [&](const OwnResult& result) {
    const NodeId id = graph.edges[result.edge].producer;
    if (is_numeric(result.value)) candidate.ledger->add_drift(id, result.error);
    if (result.error_before > kNoticeable && result.error / result.error_before > factor &&
        !graph.nodes[id].op.traits().moves) {
      amplifier = id;
      factor = result.error / result.error_before;
    }
    context.settings.report("drift", id + 1, std::ssize(graph.nodes));
    // An error hardly grows past the size of the values, so no node can amplify this one more.
    return context.settings.measure_drift || factor < kAmplifies || result.error * factor < 1;
  });
  return locate(context, amplifier, factor);
}

}  // namespace nodediff
