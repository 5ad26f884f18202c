#include "engine/trial/recorded.h"

#include <algorithm>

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

struct GivenValues final : Source {
  explicit GivenValues(Values given) : Source({}, {}), values(std::move(given)) {}
  Result<std::vector<Outputs>> answers(const Evidence& /*evidence*/) override { return std::vector<Outputs>{{values}}; }

  Values values;
};

}  // namespace

RecordedSource::RecordedSource(const Recording& tensors, Transport by, const CheckSettings& settings)
    : Source({.fuses = false}, settings), recording(tensors), transport(by) {
  conditions_.unseen = conditions_.recorded = by != Transport::Live;
  conditions_.printed = by == Transport::Saved;
}

Result<std::vector<Outputs>> RecordedSource::answers(const Evidence& evidence) {
  Outputs outputs;
  for (const ValueId edge : evidence.window.outputs) outputs.values.push_back(recording.observed(edge).dense());
  return std::vector{std::move(outputs)};
}

std::size_t RecordedSource::plan_stretches(const Context& context, SampleLedger& /*ledger*/) {
  const Graph& graph = context.graph;
  for (const ValueId input : graph.inputs) known_[input] = context.reference.get(input);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    std::vector<ValueId> outputs = graph.nodes[id].outputs;
    std::erase_if(outputs, [&](ValueId edge) { return edge == kAbsent || !recording.has(edge); });
    if (!graph.is_constant(id) && !outputs.empty()) ends_.push_back(std::move(outputs));
  }
  return ends_.size();
}

Stretch RecordedSource::run_stretch(const Context& context, std::size_t number) {
  const Graph& graph = context.graph;
  const auto is_given = [&](ValueId edge) { return edge != kAbsent && (known_.contains(edge) || recording.has(edge)); };
  const Window window = window_to(graph, ends_[number], is_given);
  if (is_stopped()) return {run_trial(*this, context, {window}, Effort::Full)};
  Reference fed(graph, context.reference.oracle);
  for (const NodeId node : window.nodes) {
    for (const ValueId input : graph.nodes[node].inputs) {
      if (is_given(input) && !fed.holds(input))
        fed.pin(input, known_.contains(input) ? known_[input] : recording.observed(input));
    }
  }
  Stretch stretch = judge_stretch({graph, context.structure, fed, context.settings}, window);
  for (const NodeId node : stretch.trial.has_values() ? window.nodes : Members()) {
    // A later stretch that needs a size then need not reach back to the tensor that it was read from.
    const ValueId size = graph.nodes[node].outputs[0];
    if (graph.nodes[node].op.traits().reads_shape && size != kAbsent && !recording.has(size))
      known_[size] = fed.get(size);
  }
  return stretch;
}

Stretch RecordedSource::judge_stretch(const Context& fed, const Window& window) {
  Stretch stretch{settled(*this, run_trial(*this, fed, {window}, Effort::Full)), window.nodes};
  stretch.finding = stretch.trial.finding();
  if (stretch.finding) stretch.finding->save_next = tensors_to_save(fed.structure, window.nodes);
  // Nothing can go on from a tensor of the wrong form.
  for (const ValueId output : window.outputs) {
    if (!stretch.trial.judgement().comparison.mismatch.empty()) known_[output] = fed.reference.get(output);
  }
  return stretch;
}

Trial run_trial(Values given, std::shared_ptr<Question> question) {
  GivenValues source(std::move(given));
  return run_trial(source, std::move(question), Effort::Full);
}

}  // namespace nodediff
