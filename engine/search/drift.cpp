#include "engine/search/drift.h"

#include <algorithm>

#include "engine/ir/statistics.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// Next to a mask's huge values an error looks smaller than any rounding, and is no base for a factor.
constexpr double kNoticeable = 1e-18;
/// Outputs whose second digit is off would make a user doubt a pass. A deep model in a half type loses that anyway.
constexpr double kDrift = 0.01;
constexpr double kHalfDrift = 0.05;
/// A node's own rounding can double the error that it was given.
constexpr double kAmplifies = 2;

struct Drifted {
  Value value;
  double error = 0;
};

/// The candidate's outputs, or nothing where the reference's must take their place.
Values run_on_own_values(const Scene& scene, const Candidate& candidate, const Window& window,
                         const std::unordered_map<ValueId, Drifted>& own) {
  if (candidate.ledger->gives_nothing(window.nodes[0]) || scene.structure.is_random(window.nodes[0])) return {};
  Values inputs;
  for (const ValueId input : window.inputs)
    inputs.push_back(own.contains(input) ? own.at(input).value : scene.reference.get(input));
  const auto run = candidate.subject->run({window, inputs, scene.reference.get(window.constants)});
  return run ? run->values : Values{};
}

Remark locate(const Scene& scene, NodeId amplifier, double factor) {
  // Alone, each node rounds as declared. A choice may tip only when they run together.
  for (NodeId id = 0; factor < kAmplifies && id < std::ssize(scene.graph.nodes); ++id) {
    const Node& node = scene.graph.nodes[id];
    if (scene.structure.role(id) == Structure::Role::Varying &&
        (scene.structure.is_decider(id) || node.op.traits().step))
      return remark(Code::DriftTipsChoice, {node.name, node.op_type});
  }
  if (amplifier == kAbsent) return remark(Code::Drift);
  const Node& node = scene.graph.nodes[amplifier];
  return remark(Code::DriftAmplified, {node.name, node.op_type, text("{:.3g}", factor)});
}

}  // namespace

bool has_drifted(const Trial& trial) {
  const Evidence& evidence = trial.question->evidence;
  for (std::size_t i = 0; i < trial.actual.size() && !evidence.copy; ++i) {
    const Value& expected = evidence.expected[i];
    if (!expected.is_tensor() || !is_real(expected.dtype()) || compare_form(expected, trial.actual[i]).fault) continue;
    if (relative_error(expected.tensor(), trial.actual[i].tensor().dense()) >
        (is_half(expected.dtype()) ? kHalfDrift : kDrift))
      return true;
  }
  return false;
}

Remark trace_drift(const Scene& scene, const Candidate& candidate) {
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
      if (numeric) candidate.ledger->add_drift(id, error);
      if (!graph.edges[window.outputs[i]].readers.empty()) own[window.outputs[i]] = {given, error};
      if (before > kNoticeable && error / before > amplifier.second && !node.op.traits().moves)
        amplifier = {id, error / before};
    }
    if (scene.settings.progress) scene.settings.progress("drift", id + 1, std::ssize(graph.nodes));
  }
  return locate(scene, amplifier.first, amplifier.second);
}

}  // namespace nodediff
