#include "engine/check/sample.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>

#include "engine/analysis/work.h"
#include "engine/attribution/effect.h"
#include "engine/attribution/losses.h"
#include "engine/diagnose/agreement.h"
#include "engine/search/drift.h"
#include "engine/search/node_pass.h"
#include "engine/search/stretch_pass.h"
#include "engine/search/window_pass.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// A context that owns its parts.
struct SampleContext {
  SampleContext(const Graph& graph, const Values& inputs, const Oracle& oracle, const CheckSettings& settings)
      : structure(graph), reference(graph, oracle), context{graph, structure, reference, settings} {
    require(inputs.size() == graph.inputs.size(), "the model takes {}, not {}",
            counted(std::ssize(graph.inputs), "input"), inputs.size());
    reference.set_checkpoints(edges_between_bands(structure));
    reference.pin(graph.inputs, inputs);
  }

  Structure structure;
  Reference reference;
  Context context;
};

SampleResult examine(const Context& context, std::span<Source* const> sources, const SampleOptions& options);

/// Whether it is worth measuring how faults and losses reach the outputs.
bool wants_effects(const Context& context, const SampleOptions& options, const Ledger& ledger) {
  return (options.repeated || (options.deployed && !ledger.findings().empty())) && !context.settings.is_stopped();
}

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
    std::vector<std::unique_ptr<Source>> owned;
    std::vector<Source*> sources;
    std::vector<SampleLedger*> ledgers;
    for (const Candidate& candidate : candidates) {
      if (!owned.emplace_back(candidate.source->inside(run.owner, *run.body, settings))) continue;
      sources.push_back(owned.back().get());
      ledgers.push_back(candidate.ledger.get());
    }
    SampleResult found = examine(SampleContext(*run.body, run.inputs, context.reference.oracle, settings).context,
                                 sources, {.deployed = false, .repeated = false});
    for (std::size_t i = 0; i < ledgers.size(); ++i)
      ledgers[i]->enter_body(run.owner, std::move(found.candidates[i]), run.iteration);
  }
}

/// The nodes of a live candidate's earlier faults, if they are few. A brief check leaves them out: they would fail the
/// rest, and their findings stand for any more of theirs.
Members blamed_before(const Context& context, const Candidate& candidate) {
  constexpr std::size_t kFewBlamed = 64;
  if (candidate.earlier == nullptr || !candidate.source->shows_each_node()) return {};
  std::set<std::string_view> names;
  for (const Finding& finding : candidate.earlier->findings()) {
    if (finding.kind == FindingKind::Precision || finding.scope == Scope::Stretch || !finding.trigger.empty())
      return {};
    names.insert(finding.nodes.begin(), finding.nodes.end());
  }
  Members blamed;
  for (NodeId node = 0; node < std::ssize(context.graph.nodes) && names.size() <= kFewBlamed; ++node) {
    if (context.structure.role(node) == Structure::Role::Varying && names.contains(context.graph.nodes[node].name))
      blamed.push_back(node);
  }
  return blamed;
}

std::vector<bool> edges_around_blamed(const Context& context, std::span<const Candidate> candidates) {
  std::vector<bool> around(context.graph.edges.size());
  for (const Candidate& candidate : candidates) {
    const Window window = window_of(context.graph, blamed_before(context, candidate));
    for (const ValueId edge : window.inputs) around[edge] = true;
    for (const ValueId edge : window.outputs) around[edge] = true;
  }
  return around;
}

/// Whether rounding alone has put its outputs so far off that a run of the file will not suffice on other inputs
/// either.
bool is_chaotic(const Candidate& candidate) {
  const auto is_far_off = [](const Agreement& output) {
    return decibels_of(output) < -20 * std::log10(kFineResolution);
  };
  // A copy's are off by what it loses, which its file is not judged by.
  return candidate.earlier != nullptr && candidate.source->shows_each_node() && candidate.earlier->findings().empty() &&
         std::ranges::any_of(candidate.earlier->result().outputs, is_far_off);
}

/// Whether every candidate's run of the file shows that no further node has a large error.
bool file_suffices(const Context& context, std::span<const Candidate> candidates) {
  return std::ranges::all_of(candidates, [&](const Candidate& candidate) {
    const Source& source = *candidate.source;
    // Nothing behind a random node can be judged, unless it gets the reference's values.
    std::vector<char> left_out;
    for (NodeId node = 0; node < std::ssize(context.graph.nodes); ++node)
      left_out.push_back(context.structure.is_random(node) ? 1 : 0);
    for (const NodeId node : blamed_before(context, candidate)) left_out[node] = 1;
    const Subgraph all =
        std::ranges::count(left_out, 1) > 0
            ? source.cut(context.structure, all_members(context.structure), left_out, Quantisers::Together)
            : source.whole(context.graph);
    if (candidate.earlier != nullptr) candidate.source->assume(candidate.earlier->fitted());
    const Trial trial = run_trial(*candidate.source, context, all, Effort::Brief);
    candidate.source->assume({});
    const auto is_real_value = [](const Value& value) { return is_real(value.dtype()); };
    return trial.passed() && trial.judgement().doubt() <= kFineResolution &&
           std::ranges::all_of(trial.question()->evidence.expected, is_real_value);
  });
}

SampleResult examine(const Context& context, std::span<Source* const> sources, const SampleOptions& options) {
  if (sources.empty()) return {};
  const Structure& structure = context.structure;
  const CheckSettings& settings = context.settings;
  const bool by_nodes = sources[0]->shows_each_node();
  const bool fuses = std::ranges::any_of(sources, [](const Source* source) { return source->traits.fuses; });
  std::vector<Candidate> candidates;
  for (Source* source : sources)
    candidates.emplace_back(
        source, std::make_unique<SampleLedger>(structure, settings, "it feeds no tensor that both models have"));
  for (std::size_t i = 0; i < options.so_far.size(); ++i) candidates[i].earlier = options.so_far[i];

  std::vector<Values> earlier = options.earlier;
  if (earlier.empty() && options.deployed && options.repeated && !settings.quick)
    earlier.assign(2, reshuffled(context.reference.get(context.graph.inputs)));
  const Deployment deployment(context, earlier);
  Blindness blindness(structure);
  const auto first_pass = [&](Trials trials) {
    const bool windows = !settings.quick && trials == Trials::EachNode;
    const std::vector<bool> wanted = windows    ? edges_wanted(structure, fuses)
                                     : by_nodes ? edges_around_blamed(context, candidates)
                                                : std::vector<bool>(context.graph.edges.size(), true);
    if (windows && fuses) context.reference.reserve_for(edges_of_first_bands(context));
    return run_node_pass(context, candidates, wanted, trials, blindness);
  };
  std::vector<BodyRun> bodies;
  const bool may_be_brief = options.brief && !settings.quick && std::ranges::none_of(candidates, is_chaotic);
  if (may_be_brief) bodies = first_pass(Trials::None);
  const bool brief = may_be_brief && file_suffices(deployment.cold(), candidates);
  if (!brief) bodies = first_pass(by_nodes ? Trials::EachNode : Trials::None);
  for (const Candidate& candidate : candidates) {
    if (!by_nodes && !brief) run_stretch_pass(context, candidate);
  }
  check_bodies(context, std::exchange(bodies, {}), candidates);
  std::vector<WholeRun> wholes(candidates.size());
  if (!settings.quick && !brief && !settings.is_stopped())
    wholes = run_window_pass(context, candidates, options.deployed ? &deployment : nullptr);

  SampleResult result{.warnings = blindness.warnings(), .dead = blindness.why_dead()};
  const std::vector<NodeId> blind = options.deployed ? blindness.blind_nodes() : Members();
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    SampleLedger& ledger = *candidates[i].ledger;
    const bool unexplained = options.repeated && !ledger.has_findings() && by_nodes && wholes[i].has_drifted(context);
    if (by_nodes && (unexplained || settings.measure_drift) && !settings.is_stopped()) {
      Remark where = trace_drift(context, candidates[i]);
      if (unexplained) ledger.note(std::move(where));
    }
    if (unexplained && candidates[i].source->traits.fuses && wholes[i].resolution > 0)
      ledger.note(remark(Code::CoarseOutputs, {text("{:.0f}", std::ceil(100 * *wholes[i].resolution))}));
    for (const NodeId node : blind) ledger.call_blind(node);
    Ledger& closed = result.candidates.emplace_back(ledger.close(sources[i]));
    if (wants_effects(context, options, closed)) measure_effects(context, *sources[i], wholes[i], closed);
    closed.fitted() = sources[i]->conditions(whole_window(context.graph).nodes).fitted;
  }
  return result;
}

}  // namespace

std::unique_ptr<Source> source_for(Executor& executor, const Graph& graph, const Graph* converted,
                                   const CheckSettings& settings) {
  if (converted != nullptr) return std::make_unique<Copy>(executor, graph, *converted, settings);
  return std::make_unique<LiveSource>(executor, settings);
}

SampleResult check_sample(const Graph& graph, const Values& inputs, const Oracle& oracle,
                          std::span<Executor* const> executors, const CheckSettings& settings,
                          const SampleOptions& options) {
  const SampleContext sample(graph, inputs, oracle, settings);
  std::deque<LiveSource> live;
  std::deque<Copy> copies;
  std::vector<Source*> sources;
  for (Executor* executor : executors) {
    sources.push_back(options.converted != nullptr
                          ? &copies.emplace_back(*executor, graph, *options.converted, settings)
                          : &live.emplace_back(*executor, settings));
  }
  for (Copy& copy : copies) copy.limits_loss = options.repeated;
  SampleResult result = examine(sample.context, sources, options);
  for (std::size_t i = 0; i < copies.size(); ++i) {
    Ledger& ledger = result.candidates[i];
    if (!options.repeated || settings.is_stopped()) continue;
    for (Remark& advice : rank_losses(sample.context, copies[i], ledger)) ledger.note(std::move(advice));
  }
  return result;
}

Ledger check_recording(const Graph& graph, const Values& inputs, const Oracle& oracle, RecordedSource& source,
                       const CheckSettings& settings) {
  const SampleContext sample(graph, inputs, oracle, settings);
  const Candidate candidate{
      &source, std::make_unique<SampleLedger>(sample.structure, settings, "no tensor that depends on it was saved")};
  run_stretch_pass(sample.context, candidate);
  Ledger ledger = candidate.ledger->close();
  const auto is_random = [&](NodeId node) { return sample.structure.is_random(node); };
  if (source.transport == Transport::Live || std::ranges::any_of(whole_window(graph).nodes, is_random) ||
      std::ranges::count(ledger.result().nodes, Verdict::Unchecked, &NodeResult::verdict) > 0)
    return ledger;
  WholeRun whole;
  for (const ValueId output : graph.outputs) {
    if (!source.recording.has(output)) continue;
    whole.edges.push_back(output);
    whole.actual.push_back(source.recording.observed(output).dense());
  }
  if (!whole.edges.empty()) measure_effects(sample.context, source, whole, ledger);
  return ledger;
}

CopyStudy study_copy(const Graph& graph, const Graph& converted, const Values& inputs, const Oracle& oracle,
                     Executor& executor, const CheckSettings& settings, int passes) {
  const SampleContext sample(graph, inputs, oracle, settings);
  Copy copy(executor, graph, converted, settings);
  const Candidate candidate{&copy, std::make_unique<SampleLedger>(sample.structure, settings)};
  Blindness blindness(sample.structure);
  run_node_pass(sample.context, {&candidate, 1}, std::vector<bool>(graph.edges.size(), true), Trials::None, blindness);
  run_stretch_pass(sample.context, candidate);
  CopyStudy study{.ledger = candidate.ledger->close()};
  study.advice = rank_losses(sample.context, copy, study.ledger, passes);
  for (ValueId edge = 0; edge < std::ssize(converted.edges); ++edge) {
    if (copy.pairing.contains(edge)) study.pairs[edge] = copy.pairing.original_of(edge);
  }
  return study;
}

bool has_unreached_branches(const Graph& graph, const CandidateResult& result) {
  return std::ssize(result.nodes) < count_nodes(graph);
}

}  // namespace nodediff
