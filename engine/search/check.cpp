#include "engine/search/check.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/analysis/work.h"
#include "engine/search/drift.h"
#include "engine/search/losses.h"
#include "engine/search/node_pass.h"
#include "engine/search/stretch_pass.h"
#include "engine/search/window_pass.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Subjects = std::vector<std::unique_ptr<Subject>>;

SampleResult examine(const Graph& graph, const Values& inputs, const Oracle& oracle, Subjects subjects,
                     const CheckSettings& settings, const Occasion& occasion);

/// Checks each run of a body as a model of its own. Only the first gets windows, unless the owner is wrong and nothing
/// inside it has been blamed yet: a state that is still zero, or saturated values, can hide a fused fault.
void check_bodies(const Scene& scene, const std::vector<BodyRun>& runs, std::span<const Candidate> candidates) {
  std::set<const Graph*> seen;
  for (const BodyRun& run : runs) {
    CheckSettings settings = scene.settings;
    const auto is_unexplained = [&](const Candidate& candidate) { return candidate.ledger->has_finding_at(run.owner); };
    const bool first = seen.insert(run.body).second;
    settings.quick = settings.quick || (!first && std::ranges::none_of(candidates, is_unexplained));
    settings.measure_drift = false;
    settings.progress = nullptr;
    Subjects subjects;
    std::vector<Ledger*> ledgers;
    for (const Candidate& candidate : candidates) {
      auto subject = candidate.subject->inside(run.owner, *run.body, settings);
      if (subject) ledgers.push_back(candidate.ledger.get());
      if (subject) subjects.push_back(std::move(subject));
    }
    SampleResult sample = examine(*run.body, run.inputs, scene.reference.oracle, std::move(subjects), settings,
                                  {.deployed = false, .repeated = false});
    for (std::size_t i = 0; i < ledgers.size(); ++i)
      ledgers[i]->enter_body(run.owner, std::move(sample.candidates[i]), run.iteration);
  }
}

/// Whether every candidate's run of the file shows that no node has a large error.
bool file_suffices(const Scene& scene, std::span<const Candidate> candidates) {
  // Nothing behind a random node can be judged, unless it gets the reference's values.
  std::vector<char> random;
  for (NodeId node = 0; node < std::ssize(scene.graph.nodes); ++node)
    random.push_back(scene.structure.is_random(node) ? 1 : 0);
  return std::ranges::all_of(candidates, [&](const Candidate& candidate) {
    const Subject& subject = *candidate.subject;
    const Excerpt all = std::ranges::count(random, 1) > 0
                            ? subject.cut(scene.structure, all_members(scene.structure), random, Quantisers::Together)
                            : subject.whole(scene.graph);
    const Trial trial = run_trial(*candidate.subject, scene, all, Effort::Brief);
    const auto is_real_value = [](const Value& value) { return is_real(value.dtype()); };
    return trial.outcome == Trial::Outcome::Passed &&
           std::ranges::all_of(trial.question->evidence.expected, is_real_value) &&
           trial.judgement.resolution.value_or(0) <= kFineResolution;
  });
}

SampleResult examine(const Graph& graph, const Values& inputs, const Oracle& oracle, Subjects subjects,
                     const CheckSettings& settings, const Occasion& occasion) {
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

  std::vector<Values> earlier = occasion.earlier;
  if (earlier.empty() && occasion.deployed && occasion.repeated && !settings.quick)
    earlier.assign(2, reshuffled(inputs));
  const Deployment deployment(scene, earlier);
  Blindness blindness(structure);
  const auto first_pass = [&](Trials trials) {
    const bool windows = !settings.quick && trials == Trials::EachNode;
    return run_node_pass(scene, candidates,
                         windows ? edges_wanted(structure, fuses) : std::vector<bool>(graph.edges.size(), copies),
                         trials, blindness);
  };
  std::vector<BodyRun> bodies;
  if (occasion.brief && !settings.quick) bodies = first_pass(Trials::None);
  const bool brief = occasion.brief && !settings.quick && file_suffices(deployment.cold(), candidates);
  if (!brief) bodies = first_pass(copies ? Trials::None : Trials::EachNode);
  for (const Candidate& candidate : candidates) {
    if (copies && !brief) run_stretch_pass(scene, static_cast<Copy&>(*candidate.subject), *candidate.ledger);
  }
  check_bodies(scene, std::exchange(bodies, {}), candidates);
  std::vector<WholeRun> wholes(candidates.size());
  if (!settings.quick && !brief && !settings.is_stopped())
    wholes = run_window_pass(scene, candidates, occasion.deployed ? &deployment : nullptr);

  SampleResult result{.warnings = blindness.warnings(), .dead = blindness.why_dead()};
  const std::vector<NodeId> blind = occasion.deployed ? blindness.blind_nodes() : Members();
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    Ledger& ledger = *candidates[i].ledger;
    const bool unexplained = !ledger.has_findings() && !copies && has_drifted(scene, wholes[i]);
    if (!copies && (unexplained || settings.measure_drift) && !settings.is_stopped()) {
      Remark where = trace_drift(scene, candidates[i]);
      if (unexplained) ledger.note(std::move(where));
    }
    if (unexplained && candidates[i].subject->traits.fuses && wholes[i].resolution > 0)
      ledger.note(remark(Code::CoarseOutputs, {text("{:.0f}", std::ceil(100 * *wholes[i].resolution))}));
    for (const NodeId node : blind) ledger.call_blind(node);
    result.candidates.push_back(ledger.close(candidates[i].subject.get()));
    if ((occasion.repeated || (occasion.deployed && ledger.has_findings())) && !settings.is_stopped())
      measure_effects(scene, candidates[i].subject.get(), wholes[i], result.candidates.back());
  }
  return result;
}

}  // namespace

std::unique_ptr<Subject> subject_for(Executor& executor, const Graph& graph, const Graph* converted,
                                     const CheckSettings& settings) {
  return converted != nullptr ? std::make_unique<Copy>(executor, graph, *converted, settings)
                              : std::make_unique<Subject>(executor, settings);
}

SampleResult check_sample(const Graph& graph, const Values& inputs, const Oracle& oracle,
                          std::span<Executor* const> executors, const CheckSettings& settings,
                          const Occasion& occasion) {
  require(inputs.size() == graph.inputs.size(), "the model takes {}, not {}",
          counted(std::ssize(graph.inputs), "input"), inputs.size());
  Subjects subjects;
  for (Executor* executor : executors) subjects.push_back(subject_for(*executor, graph, occasion.converted, settings));
  return examine(graph, inputs, oracle, std::move(subjects), settings, occasion);
}

CopyStudy study_copy(const Graph& graph, const Graph& converted, const Values& inputs, const Oracle& oracle,
                     Executor& executor, const CheckSettings& settings, int passes) {
  const Structure structure(graph);
  Reference reference(graph, oracle);
  reference.set_checkpoints(edges_between_bands(structure));
  reference.pin(graph.inputs, inputs);
  const Scene scene{graph, structure, reference, settings};
  const Candidate candidate{subject_for(executor, graph, &converted, settings),
                            std::make_unique<Ledger>(structure, settings)};
  auto& copy = static_cast<Copy&>(*candidate.subject);
  Blindness blindness(structure);
  run_node_pass(scene, {&candidate, 1}, std::vector<bool>(graph.edges.size(), true), Trials::None, blindness);
  run_stretch_pass(scene, copy, *candidate.ledger);
  CopyStudy study{.result = candidate.ledger->close()};
  study.advice = rank_losses(scene, copy, study.result.losses, passes);
  for (ValueId edge = 0; edge < std::ssize(converted.edges); ++edge) {
    if (copy.pairing.contains(edge)) study.pairs[edge] = copy.pairing.original_of(edge);
  }
  return study;
}

bool has_unreached_branches(const Graph& graph, const CandidateResult& result) {
  return std::ssize(result.nodes) < count_nodes(graph);
}

}  // namespace nodediff
