#include "engine/check/sample.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/analysis/work.h"
#include "engine/attribution/losses.h"
#include "engine/search/drift.h"
#include "engine/search/node_pass.h"
#include "engine/search/stretch_pass.h"
#include "engine/search/window_pass.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Sources = std::vector<std::unique_ptr<Source>>;

SampleResult examine(const Graph& graph, const Values& inputs, const Oracle& oracle, Sources sources,
                     const CheckSettings& settings, const SampleOptions& options);

/// Checks each run of a body as a model of its own. Only the first gets windows, unless the owner is wrong and nothing
/// inside it has been blamed yet: a state that is still zero, or saturated values, can hide a fused fault.
void check_bodies(const Context& context, const std::vector<BodyRun>& runs, std::span<const Candidate> candidates) {
  std::set<const Graph*> seen;
  for (const BodyRun& run : runs) {
    CheckSettings settings = context.settings;
    const auto is_unexplained = [&](const Candidate& candidate) { return candidate.ledger->has_finding_at(run.owner); };
    const bool first = seen.insert(run.body).second;
    settings.quick = settings.quick || (!first && std::ranges::none_of(candidates, is_unexplained));
    settings.measure_drift = false;
    settings.progress = nullptr;
    Sources sources;
    std::vector<Ledger*> ledgers;
    for (const Candidate& candidate : candidates) {
      auto source = candidate.source->inside(run.owner, *run.body, settings);
      if (source) ledgers.push_back(candidate.ledger.get());
      if (source) sources.push_back(std::move(source));
    }
    SampleResult sample = examine(*run.body, run.inputs, context.reference.oracle, std::move(sources), settings,
                                  {.deployed = false, .repeated = false});
    for (std::size_t i = 0; i < ledgers.size(); ++i)
      ledgers[i]->enter_body(run.owner, std::move(sample.candidates[i]), run.iteration);
  }
}

/// Whether every candidate's run of the file shows that no node has a large error.
bool file_suffices(const Context& context, std::span<const Candidate> candidates) {
  // Nothing behind a random node can be judged, unless it gets the reference's values.
  std::vector<char> random;
  for (NodeId node = 0; node < std::ssize(context.graph.nodes); ++node)
    random.push_back(context.structure.is_random(node) ? 1 : 0);
  return std::ranges::all_of(candidates, [&](const Candidate& candidate) {
    const Source& source = *candidate.source;
    const Subgraph all =
        std::ranges::count(random, 1) > 0
            ? source.cut(context.structure, all_members(context.structure), random, Quantisers::Together)
            : source.whole(context.graph);
    const Trial trial = run_trial(*candidate.source, context, all, Effort::Brief);
    const auto is_real_value = [](const Value& value) { return is_real(value.dtype()); };
    return trial.outcome == Trial::Outcome::Passed &&
           std::ranges::all_of(trial.question->evidence.expected, is_real_value) &&
           trial.judgement.resolution.value_or(0) <= kFineResolution;
  });
}

SampleResult examine(const Graph& graph, const Values& inputs, const Oracle& oracle, Sources sources,
                     const CheckSettings& settings, const SampleOptions& options) {
  if (sources.empty()) return {};
  const Structure structure(graph);
  Reference reference(graph, oracle);
  reference.set_checkpoints(edges_between_bands(structure));
  reference.pin(graph.inputs, inputs);
  const Context context{graph, structure, reference, settings};
  const bool copies = dynamic_cast<Copy*>(sources[0].get()) != nullptr;
  const bool fuses = std::ranges::any_of(sources, [](const auto& source) { return source->traits.fuses; });
  std::vector<Candidate> candidates;
  for (auto& source : sources)
    candidates.emplace_back(std::move(source),
                            std::make_unique<Ledger>(structure, settings, "no paired tensor depends on it"));

  std::vector<Values> earlier = options.earlier;
  if (earlier.empty() && options.deployed && options.repeated && !settings.quick) earlier.assign(2, reshuffled(inputs));
  const Deployment deployment(context, earlier);
  Blindness blindness(structure);
  const auto first_pass = [&](Trials trials) {
    const bool windows = !settings.quick && trials == Trials::EachNode;
    return run_node_pass(context, candidates,
                         windows ? edges_wanted(structure, fuses) : std::vector<bool>(graph.edges.size(), copies),
                         trials, blindness);
  };
  std::vector<BodyRun> bodies;
  if (options.brief && !settings.quick) bodies = first_pass(Trials::None);
  const bool brief = options.brief && !settings.quick && file_suffices(deployment.cold(), candidates);
  if (!brief) bodies = first_pass(copies ? Trials::None : Trials::EachNode);
  for (const Candidate& candidate : candidates) {
    if (copies && !brief) run_stretch_pass(context, static_cast<Copy&>(*candidate.source), *candidate.ledger);
  }
  check_bodies(context, std::exchange(bodies, {}), candidates);
  std::vector<WholeRun> wholes(candidates.size());
  if (!settings.quick && !brief && !settings.is_stopped())
    wholes = run_window_pass(context, candidates, options.deployed ? &deployment : nullptr);

  SampleResult result{.warnings = blindness.warnings(), .dead = blindness.why_dead()};
  const std::vector<NodeId> blind = options.deployed ? blindness.blind_nodes() : Members();
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    Ledger& ledger = *candidates[i].ledger;
    const bool unexplained = !ledger.has_findings() && !copies && has_drifted(context, wholes[i]);
    if (!copies && (unexplained || settings.measure_drift) && !settings.is_stopped()) {
      Remark where = trace_drift(context, candidates[i]);
      if (unexplained) ledger.note(std::move(where));
    }
    if (unexplained && candidates[i].source->traits.fuses && wholes[i].resolution > 0)
      ledger.note(remark(Code::CoarseOutputs, {text("{:.0f}", std::ceil(100 * *wholes[i].resolution))}));
    for (const NodeId node : blind) ledger.call_blind(node);
    result.candidates.push_back(ledger.close(candidates[i].source.get()));
    if ((options.repeated || (options.deployed && ledger.has_findings())) && !settings.is_stopped())
      measure_effects(context, candidates[i].source.get(), wholes[i], result.candidates.back());
  }
  return result;
}

}  // namespace

std::unique_ptr<Source> source_for(Executor& executor, const Graph& graph, const Graph* converted,
                                   const CheckSettings& settings) {
  return converted != nullptr ? std::make_unique<Copy>(executor, graph, *converted, settings)
                              : std::make_unique<Source>(executor, settings);
}

SampleResult check_sample(const Graph& graph, const Values& inputs, const Oracle& oracle,
                          std::span<Executor* const> executors, const CheckSettings& settings,
                          const SampleOptions& options) {
  require(inputs.size() == graph.inputs.size(), "the model takes {}, not {}",
          counted(std::ssize(graph.inputs), "input"), inputs.size());
  Sources sources;
  for (Executor* executor : executors) sources.push_back(source_for(*executor, graph, options.converted, settings));
  return examine(graph, inputs, oracle, std::move(sources), settings, options);
}

CopyStudy study_copy(const Graph& graph, const Graph& converted, const Values& inputs, const Oracle& oracle,
                     Executor& executor, const CheckSettings& settings, int passes) {
  const Structure structure(graph);
  Reference reference(graph, oracle);
  reference.set_checkpoints(edges_between_bands(structure));
  reference.pin(graph.inputs, inputs);
  const Context context{graph, structure, reference, settings};
  const Candidate candidate{source_for(executor, graph, &converted, settings),
                            std::make_unique<Ledger>(structure, settings)};
  auto& copy = static_cast<Copy&>(*candidate.source);
  Blindness blindness(structure);
  run_node_pass(context, {&candidate, 1}, std::vector<bool>(graph.edges.size(), true), Trials::None, blindness);
  run_stretch_pass(context, copy, *candidate.ledger);
  CopyStudy study{.result = candidate.ledger->close()};
  study.advice = rank_losses(context, copy, study.result.losses, passes);
  for (ValueId edge = 0; edge < std::ssize(converted.edges); ++edge) {
    if (copy.pairing.contains(edge)) study.pairs[edge] = copy.pairing.original_of(edge);
  }
  return study;
}

bool has_unreached_branches(const Graph& graph, const CandidateResult& result) {
  return std::ssize(result.nodes) < count_nodes(graph);
}

}  // namespace nodediff
