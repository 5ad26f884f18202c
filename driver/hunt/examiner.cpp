#include "driver/hunt/examiner.h"

#include <cmath>

#include "engine/check/sample.h"
#include "engine/support/text.h"
#include "engine/trial/deployment.h"
#include "executors/cpu/cpu.h"

namespace nodediff::hunt {
namespace {

Values values_of(const Sketch& sketch, const Graph& graph, std::span<const ValueId> edges) {
  Values values;
  for (const ValueId id : edges) {
    const Edge& edge = graph.edges[id];
    values.push_back(edge.constant ? edge.constant : sketch.values.at(edge.name));
  }
  return values;
}

/// The inputs of the run before the judged one, if there is one: other values, where those are valid too.
std::vector<Values> earlier_runs(const Sketch& sketch, const Graph& graph) {
  if (!sketch.warm) return {};
  Sketch other = sketch;
  for (const synthesis::Source& source : other.sources) {
    Value& value = other.values.at(source.name);
    if (!source.constant && !source.parameter) value = reshuffled({value})[0];
  }
  return {values_of(evaluate(other, cpu::oracle()) ? other : sketch, graph, graph.inputs)};
}

/// A trial's `kernel` is "RUN; RUN", a run is "KERNEL + HELPER + HELPER", and each of those is "LIBRARY NAME, DETAIL".
/// A run in which several are of the first one's library names none, since any of them may be at fault.
std::vector<std::string> kernels_in(const Trial& trial) {
  std::vector<std::string> kernels;
  for (std::string run : split(trial.kernel(), ';')) {
    run.erase(0, run.find_first_not_of(' '));
    if (run.empty() || run.find(text(" + {} ", run.substr(0, run.find(' ')))) != std::string::npos) continue;
    run = run.substr(0, run.find(" + "));
    const std::size_t notes_end = run.rfind(')');
    kernels.push_back(run.substr(0, run.find(',', notes_end == std::string::npos ? 0 : notes_end)));
  }
  return kernels;
}

}  // namespace

Evidence evidence_of(const Sketch& sketch, const Graph& graph) {
  return Evidence::of(whole_window(graph),
                      [&](std::span<const ValueId> edges) { return values_of(sketch, graph, edges); });
}

Probe Examiner::probe(const Sketch& sketch) const {
  const std::shared_ptr<const Graph> graph = graph_of(sketch);
  const Structure structure(*graph);
  Reference reference(*graph, cpu::oracle());
  for (ValueId id = 0; id < std::ssize(graph->edges); ++id) {
    const auto found = sketch.values.find(graph->edges[id].name);
    if (found != sketch.values.end() && !graph->edges[id].constant) reference.pin(id, found->second);
  }
  const Context context{*graph, structure, reference, settings_};
  const Deployment deployment(context, earlier_runs(sketch, *graph));
  deployment.set_repeats(false);
  LiveSource source(executor_, settings_);
  const Trial trial = run_trial(source,
                                sketch.warm            ? deployment.warm()
                                : sketch.is_symbolic() ? deployment.cold()
                                                       : context,
                                source.whole(*graph), Effort::Hurried);
  const Comparison& comparison = trial.judgement().comparison;
  if (trial.outcome() == Trial::Outcome::Wrong)
    return {trial.outcome(), *comparison.fault, comparison.score.value_or(INFINITY), false, kernels_in(trial)};
  return {trial.outcome(), trial.finding() ? trial.finding()->kind : FindingKind::Refused, INFINITY, trial.timed_out(),
          kernels_in(trial)};
}

Examination Examiner::examine(const Sketch& sketch, const Probe& seen) const {
  const std::shared_ptr<const Graph> graph = graph_of(sketch);
  // Only as deployed does it count that nodes which each load are refused together.
  const bool refused = seen.outcome == Trial::Outcome::Refused && sketch.steps.size() > 1;
  const SampleOptions options{.earlier = earlier_runs(sketch, *graph),
                              .deployed = refused || sketch.warm || sketch.is_symbolic(),
                              .repeated = false};
  Executor* const executor = &executor_;
  SampleResult checked =
      check_sample(*graph, values_of(sketch, *graph, graph->inputs), cpu::oracle(), {&executor, 1}, settings_, options);
  return {graph, checked.candidates[0].result()};
}

}  // namespace nodediff::hunt
