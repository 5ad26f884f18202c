#include "engine/search/drift.h"

#include <algorithm>

#include "engine/ir/statistics.h"

namespace nodediff {
namespace {

/// Next to a mask's huge values an error looks smaller than any rounding, and is no base for a factor.
constexpr double kNoticeable = 1e-18;

struct Drifted {
  Value value;
  double error = 0;
};

/// The candidate's outputs, or nothing where the reference's must take their place.
Values run_on_own_values(const Scene& scene, Candidate& candidate, const Window& window,
                         const std::unordered_map<ValueId, Drifted>& own) {
  const NodeResult& result = candidate.nodes[window.nodes[0]];
  if (result.verdict == Verdict::Unchecked || scene.structure.is_random(window.nodes[0])) return {};
  if (const auto found = candidate.findings.find(window.nodes[0]);
      found != candidate.findings.end() && found->second.total == 0)
    return {};
  Values inputs;
  for (const ValueId input : window.inputs)
    inputs.push_back(own.contains(input) ? own.at(input).value : scene.reference.get(input));
  const auto run = candidate.run(window, inputs, scene.reference.get(window.constants));
  // This pass explains verdicts and makes none, so it stays out of the count.
  --candidate.runs;
  return run ? run->values : Values{};
}

}  // namespace

std::pair<NodeId, double> trace_drift(const Scene& scene, Candidate& candidate) {
  const Graph& graph = scene.graph;
  std::unordered_map<ValueId, Drifted> own;
  std::pair<NodeId, double> amplifier{kAbsent, 1};
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (graph.is_constant(id)) continue;
    const Node& node = graph.nodes[id];
    const Window window = window_of(graph, {id});
    const Values outputs = run_on_own_values(scene, candidate, window, own);
    double before = 0;
    for (const ValueId input : window.inputs) {
      if (own.contains(input)) before = std::max(before, own[input].error);
      if (graph.edges[input].readers.back() == id) own.erase(input);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Value right = scene.reference.get(window.outputs[i]);
      if (compare_form(right, outputs[i]).fault) continue;
      const Value given = outputs[i].dense();
      const bool numeric = right.is_tensor() && (is_real(right.dtype()) || is_integer(right.dtype()));
      const double error = numeric ? relative_error(right.tensor(), given.tensor()) : 0;
      if (numeric) candidate.nodes[id].drift = std::max(candidate.nodes[id].drift.value_or(0), error);
      if (!graph.edges[window.outputs[i]].readers.empty()) own[window.outputs[i]] = {given, error};
      if (before > kNoticeable && error / before > amplifier.second && !node.op.traits().moves)
        amplifier = {id, error / before};
    }
    if (scene.settings.progress) scene.settings.progress("drift", id + 1, std::ssize(graph.nodes));
  }
  return amplifier;
}

}  // namespace nodediff
