#include "engine/search/check.h"

#include <algorithm>
#include <set>

#include "engine/ir/statistics.h"
#include "engine/search/drift.h"
#include "engine/search/node_pass.h"
#include "engine/search/stretch_pass.h"
#include "engine/search/window_pass.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Subjects = std::vector<std::unique_ptr<Subject>>;

SampleResult examine(const Graph& graph, const Values& inputs, const Oracle& oracle, Subjects subjects,
                     const CheckSettings& settings);

/// Checks each run of a body as a model of its own.
void check_bodies(const Scene& scene, const std::vector<BodyRun>& runs, std::span<const Candidate> candidates) {
  std::set<const Graph*> seen;
  for (const BodyRun& run : runs) {
    CheckSettings settings = scene.settings;
    settings.quick = !seen.insert(run.body).second || settings.quick;
    settings.measure_drift = false;
    settings.progress = nullptr;
    Subjects subjects;
    std::vector<Ledger*> ledgers;
    for (const Candidate& candidate : candidates) {
      auto subject = candidate.subject->inside(run.owner, *run.body, settings);
      if (subject) ledgers.push_back(candidate.ledger.get());
      if (subject) subjects.push_back(std::move(subject));
    }
    SampleResult sample = examine(*run.body, run.inputs, scene.reference.oracle, std::move(subjects), settings);
    for (std::size_t i = 0; i < ledgers.size(); ++i)
      ledgers[i]->enter_body(run.owner, std::move(sample.candidates[i]), run.iteration);
  }
  for (const Node& node : scene.graph.nodes) {
    if (std::ranges::all_of(node.bodies,
                            [&](const auto& body) { return seen.contains(body.get()) || body->nodes.empty(); }))
      continue;
    for (const Candidate& candidate : candidates) candidate.ledger->note(remark(Code::BranchNotRun));
  }
}

void warn_of_zero_outputs(const Scene& scene, std::vector<std::string>& warnings) {
  for (const ValueId output : scene.graph.outputs) {
    const NodeId producer = scene.graph.edges[output].producer;
    if (scene.structure.is_fixed(output) || producer == kAbsent || !is_real(scene.reference.dtype(output))) continue;
    const Value value = scene.reference.get(output);
    if (!value.is_tensor() || !is_all_zeros(value.tensor())) continue;
    warnings.push_back(
        text("output '{}' is all zeros, so these inputs may not exercise the model", scene.graph.edges[output].name));
  }
}

SampleResult examine(const Graph& graph, const Values& inputs, const Oracle& oracle, Subjects subjects,
                     const CheckSettings& settings) {
  if (subjects.empty()) return {};
  const Structure structure(graph);
  Reference reference(graph, oracle);
  reference.set_checkpoints(edges_between_bands(structure));
  reference.pin(graph.inputs, inputs);
  const Scene scene{graph, structure, reference, settings};
  const bool copies = dynamic_cast<Copy*>(subjects[0].get()) != nullptr;
  const bool fuses = std::ranges::any_of(subjects, [](const auto& subject) { return subject->traits.fuses; });
  std::vector<Candidate> candidates;
  for (auto& subject : subjects)
    candidates.emplace_back(std::move(subject),
                            std::make_unique<Ledger>(structure, settings, "no paired tensor depends on it"));

  const std::vector<bool> wanted =
      settings.quick || copies ? std::vector<bool>(graph.edges.size(), copies) : edges_wanted(structure, fuses);
  NodePass pass = run_node_pass(scene, candidates, wanted, copies ? Trials::None : Trials::EachNode);
  for (const Candidate& candidate : candidates) {
    if (copies) run_stretch_pass(scene, static_cast<Copy&>(*candidate.subject), *candidate.ledger);
  }
  check_bodies(scene, std::exchange(pass.bodies, {}), candidates);
  const std::vector<char> drifted =
      settings.quick ? std::vector<char>(candidates.size()) : run_window_pass(scene, candidates);

  SampleResult result{.warnings = std::move(pass.warnings)};
  warn_of_zero_outputs(scene, result.warnings);
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    Ledger& ledger = *candidates[i].ledger;
    const bool unexplained = drifted[i] != 0 && !ledger.has_findings();
    if (!copies && (unexplained || settings.measure_drift)) {
      Remark where = trace_drift(scene, candidates[i]);
      if (unexplained) ledger.note(std::move(where));
    }
    result.candidates.push_back(ledger.close(candidates[i].subject.get()));
  }
  return result;
}

}  // namespace

SampleResult check_sample(const Graph& graph, const Values& inputs, const Oracle& oracle,
                          std::span<Executor* const> executors, const CheckSettings& settings, const Graph* converted) {
  require(inputs.size() == graph.inputs.size(), "the model takes {}, not {}",
          counted(std::ssize(graph.inputs), "input"), inputs.size());
  Subjects subjects;
  for (Executor* executor : executors) {
    subjects.push_back(converted != nullptr ? std::make_unique<Copy>(*executor, graph, *converted, settings)
                                            : std::make_unique<Subject>(*executor, settings));
  }
  return examine(graph, inputs, oracle, std::move(subjects), settings);
}

}  // namespace nodediff
