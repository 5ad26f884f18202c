#include "engine/search/recording.h"

#include <algorithm>

#include "engine/attribution/effect.h"
#include "engine/diagnose/describe.h"
#include "engine/support/errors.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr std::size_t kTensorsSuggested = 6;

/// Tensors inside a stretch, evenly spread.
std::vector<std::string> tensors_to_save(const Structure& structure, const std::vector<NodeId>& nodes) {
  std::vector<std::string> inner;
  for (const NodeId id : std::span(nodes).first(nodes.size() - 1)) {
    const ValueId output = structure.graph.nodes[id].outputs[0];
    if (output != kAbsent && !structure.is_fixed(output)) inner.push_back(structure.graph.edges[output].name);
  }
  if (inner.size() <= kTensorsSuggested) return inner;
  std::vector<std::string> spread;
  for (std::size_t i = 1; i <= kTensorsSuggested; ++i)
    spread.push_back(inner[i * inner.size() / (kTensorsSuggested + 1)]);
  return spread;
}

/// The settled trial of a stretch whose recorded values are the expected ones.
Trial try_against(Source& recorded, const Context& context, const Window& window) {
  try {
    context.reference.get(window.outputs);
  } catch (const InvalidInputs& error) {
    Trial failed{.outcome = Trial::Outcome::Failed, .window = window, .finding = Finding{.kind = FindingKind::Crash}};
    set_diagnoses(*failed.finding, {remark(Code::ExportFails, {error.what()})});
    return failed;
  } catch (const Unsupported&) {
    // The trial says so.
  }
  Trial trial = run_trial(recorded, context, {window}, Effort::Full);
  const Judgement judgement = trial.judgement;
  trial = settled(recorded, std::move(trial));
  if (trial.outcome != Trial::Outcome::Wrong || !trial.finding->allow.empty()) return trial;
  const Judge reversed(judgement.given,
                       judgement.comparison.mismatch.empty() ? judgement.judge->criterion() : Criterion());
  if (reversed.compare(judgement.judge->expected()).passed()) return trial;
  Finding finding = describe_failure(reversed, judgement.judge->expected());
  finding.tensor = trial.finding->tensor;
  finding.evidence = trial.finding->evidence;
  trial.finding = std::move(finding);
  return trial;
}

/// Without those that only prepare weights and sizes, if there are others.
Members working_nodes(const Structure& structure, const Members& nodes) {
  Members working = nodes;
  std::erase_if(working, [&](NodeId node) { return structure.role(node) != Structure::Role::Varying; });
  return working.empty() ? nodes : working;
}

/// With a review, the recording is the expected side.
CandidateResult check_stretches(const Graph& graph, const Values& inputs, const Oracle& oracle,
                                const Recording& recording, const CheckSettings& settings, Transport transport,
                                const Review& review) {
  require(inputs.size() == graph.inputs.size(), "the model takes {}, not {}",
          counted(std::ssize(graph.inputs), "input"), inputs.size());
  const Structure structure(graph);
  Ledger ledger(structure, settings, "no tensor that depends on it was saved");
  // Values that come from elsewhere than the recording.
  std::unordered_map<ValueId, Value> known;
  for (std::size_t i = 0; i < inputs.size(); ++i) known[graph.inputs[i]] = inputs[i];
  const auto is_saved = [&](ValueId edge) { return edge != kAbsent && recording.has(edge); };

  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (settings.progress) settings.progress("tensors", id + 1, std::ssize(graph.nodes));
    std::vector<ValueId> outputs;
    std::ranges::copy_if(graph.nodes[id].outputs, std::back_inserter(outputs), is_saved);
    if (graph.is_constant(id) || outputs.empty()) continue;
    if (settings.is_stopped()) {
      for (NodeId rest = id; rest < std::ssize(graph.nodes); ++rest) ledger.leave_unchecked(rest, kStoppedReason);
      break;
    }
    const Window window =
        window_to(graph, outputs, [&](ValueId edge) { return known.contains(edge) || is_saved(edge); });
    Reference reference(graph, oracle);
    for (const NodeId node : window.nodes) {
      for (const ValueId input : graph.nodes[node].inputs) {
        if (reference.holds(input)) continue;
        if (known.contains(input) || is_saved(input))
          reference.pin(input, known.contains(input) ? known[input] : recording.observed(input));
      }
    }
    Values actual;
    for (const ValueId output : outputs) actual.push_back(recording.observed(output).dense());
    const auto source = recorded_source(std::move(actual), transport, settings);
    const Context context{graph, structure, reference, settings};
    Trial trial = review ? try_against(*source, context, window)
                         : settled(*source, run_trial(*source, context, {window}, Effort::Full));

    const bool evaluated = trial.outcome == Trial::Outcome::Passed || trial.outcome == Trial::Outcome::Wrong;
    for (const NodeId node : evaluated ? window.nodes : Members()) {
      // A later stretch that needs a size then need not reach back to the tensor that it was read from.
      const ValueId size = graph.nodes[node].outputs[0];
      if (graph.nodes[node].op.traits().reads_shape && !is_saved(size)) known[size] = reference.get(size);
    }
    if (trial.finding && review && !review(*trial.finding, window, reference)) {
      trial.finding.reset();
      trial.outcome = Trial::Outcome::Passed;
      trial.judgement.comparison.score = 1;
    } else if (trial.finding && !review) {
      trial.finding->save_next = tensors_to_save(structure, window.nodes);
      // Nothing can go on from a tensor of the wrong form.
      for (const ValueId output : outputs) {
        if (!trial.judgement.comparison.mismatch.empty()) known[output] = reference.get(output);
      }
    }
    ledger.enter(trial, review ? working_nodes(structure, window.nodes) : window.nodes);
  }
  CandidateResult result = ledger.close();
  Reference reference(graph, oracle);
  reference.pin(graph.inputs, inputs);
  WholeRun whole;
  const auto is_unsettled = [&](const NodeResult& node) { return node.verdict == Verdict::Unchecked; };
  const bool random =
      std::ranges::any_of(whole_window(graph).nodes, [&](NodeId node) { return structure.is_random(node); });
  for (const ValueId output : graph.outputs) {
    if (!is_saved(output) || random || std::ranges::any_of(result.nodes, is_unsettled)) continue;
    whole.edges.push_back(output);
    whole.actual.push_back(recording.observed(output).dense());
  }
  if (transport != Transport::Live && !whole.edges.empty())
    measure_effects({graph, structure, reference, settings}, nullptr, whole, result);
  return result;
}

}  // namespace

CandidateResult check_recording(const Graph& graph, const Values& inputs, const Oracle& oracle,
                                const Recording& recording, const CheckSettings& settings, Transport transport) {
  return check_stretches(graph, inputs, oracle, recording, settings, transport, {});
}

CandidateResult check_against_recording(const Graph& graph, const Values& inputs, const Oracle& oracle,
                                        const Recording& recording, const CheckSettings& settings,
                                        const Review& review) {
  return check_stretches(graph, inputs, oracle, recording, settings, Transport::Traced, review);
}

}  // namespace nodediff
