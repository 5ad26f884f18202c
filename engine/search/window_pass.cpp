#include "engine/search/window_pass.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "engine/analysis/repeats.h"
#include "engine/search/resolve.h"
#include "engine/support/parallel.h"

namespace nodediff {
namespace {

using Outcome = Trial::Outcome;

/// A file that passes at this resolution vouches for the bands that only repeat others.
constexpr double kVouchingResolution = 1e-3;

/// One planned window, and its trial on each candidate that did not pass it.
struct Planned {
  enum class Kind {
    Part,
    /// All that is not bypassed.
    All,
    /// The user's own file, or the whole of a body.
    File,
  };
  Members members;
  Kind kind = Kind::Part;
  KnownFaults known_faults = KnownFaults::LeftOut;
  /// Each is tried only if those before it leave a doubt.
  enum class Round {
    First,
    /// A band whose patterns all lie in earlier ones too.
    Repeats,
    /// A whole layer, for a file that passed although its outputs are far off.
    Layers,
  };
  Round round = Round::First;
  std::vector<std::optional<Subgraph>> subgraphs;
  std::vector<std::optional<Trial>> failures;
};

using Round = Planned::Round;

/// Nothing where it would tell this candidate nothing new.
std::optional<Subgraph> subgraph_for(const Context& context, const Planned& planned, const Candidate& candidate,
                                     bool deployed) {
  const SampleLedger& ledger = *candidate.ledger;
  const auto is_bypassed = [&](NodeId node) { return ledger.bypassed()[node] != 0; };
  const bool intact = std::ranges::count(ledger.bypassed(), 1) == 0;
  if (planned.kind == Planned::Kind::File) {
    // Another crash or wait would tell nothing.
    const bool runs = deployed ? !ledger.has_finding(FindingKind::Crash) : intact;
    return runs ? std::optional(candidate.source->whole(context.graph)) : std::nullopt;
  }
  if (planned.kind == Planned::Kind::All ? intact : !candidate.source->traits.fuses) return std::nullopt;
  if (planned.known_faults == KnownFaults::Kept && std::ranges::none_of(planned.members, is_bypassed))
    return std::nullopt;
  Subgraph subgraph = WindowSearch{context, candidate, planned.known_faults}.cut(planned.members, Quantisers::Together);
  if (subgraph.window.nodes.size() < 2 || subgraph.window.outputs.empty() ||
      (subgraph.copy && planned.known_faults == KnownFaults::Kept))
    return std::nullopt;
  return subgraph;
}

/// The smallest kind of window first.
std::vector<Planned> plan_windows(const Context& context, std::span<const Candidate> candidates, bool deployed) {
  std::vector<Members> parts;
  std::vector<bool> repeating;
  std::vector<Members> deep;
  if (std::ranges::any_of(candidates, [](const Candidate& candidate) { return candidate.source->traits.fuses; })) {
    parts = pieces_between_discretisers(context.structure, [&](NodeId node) { return context.is_discretiser(node); });
    if (deployed) std::ranges::move(neighbouring_pieces(context.structure, parts), std::back_inserter(parts));
    if (deployed) deep = layers(context.structure);
    std::vector<Members> banded = bands(context.structure);
    repeating = repeating_bands(context.structure, banded, [&](ValueId edge) {
      return context.reference.fingerprint(edge, context.structure.is_fixed(edge));
    });
    repeating.insert(repeating.begin(), parts.size(), false);
    std::ranges::move(banded, std::back_inserter(parts));
  }
  std::vector<Planned> plan;
  for (std::size_t i = 0; i < parts.size(); ++i)
    plan.push_back({.members = parts[i], .round = repeating[i] ? Round::Repeats : Round::First});
  for (Members& members : deep) plan.push_back({.members = std::move(members), .round = Round::Layers});
  plan.push_back({all_members(context.structure), Planned::Kind::All});
  for (std::size_t i = 0; i < parts.size() && deployed; ++i)
    plan.push_back({parts[i], Planned::Kind::Part, KnownFaults::Kept});
  plan.push_back(
      {all_members(context.structure), Planned::Kind::File, deployed ? KnownFaults::Kept : KnownFaults::LeftOut});
  for (const Candidate& candidate : candidates) {
    std::set<std::vector<NodeId>> seen;
    for (Planned& planned : plan) {
      std::optional<Subgraph> subgraph = subgraph_for(context, planned, candidate, deployed);
      if (subgraph && !subgraph->window.untouched && !seen.insert(subgraph->window.nodes).second) subgraph.reset();
      planned.subgraphs.push_back(std::move(subgraph));
      planned.failures.emplace_back();
    }
  }
  return plan;
}

/// The question that an earlier candidate was asked, if this one would be asked the same.
std::shared_ptr<Question> asked_before(const Planned& planned, std::span<const Candidate> candidates,
                                       std::span<const std::shared_ptr<Question>> asked) {
  const Subgraph& subgraph = *planned.subgraphs[asked.size()];
  const Window& window = subgraph.window;
  const auto is_plain = [&](std::size_t candidate) {
    return std::ranges::none_of(window.nodes,
                                [&](NodeId node) { return candidates[candidate].ledger->bypassed()[node] != 0; });
  };
  for (std::size_t i = 0; i < asked.size() && !subgraph.copy; ++i) {
    if (asked[i] && asked[i]->evidence.window.nodes == window.nodes &&
        asked[i]->evidence.window.outputs == window.outputs && is_plain(i) && is_plain(asked.size()) &&
        candidates[i].source->conditions(window.nodes) == candidates[asked.size()].source->conditions(window.nodes))
      return asked[i];
  }
  return nullptr;
}

/// Takes the windows that pass side by side out of the plan. A window has about this many times a node's weight.
void pass_packed(const Context& context, std::span<Planned* const> plan, const Candidate& candidate,
                 std::size_t position) {
  constexpr int kNodesPerWindow = 4;
  Source& source = *candidate.source;
  std::vector<std::optional<Subgraph>*> subgraphs;
  for (Planned* planned : plan) {
    const bool plain = planned->kind == Planned::Kind::Part && planned->known_faults == KnownFaults::LeftOut;
    if (plain && planned->subgraphs[position] && !planned->subgraphs[position]->copy)
      subgraphs.push_back(&planned->subgraphs[position]);
  }
  const std::size_t width = source.traits.packing / kNodesPerWindow;
  for (std::size_t begin = 0; width > 1 && begin < subgraphs.size() && !source.is_stopped(); begin += width) {
    std::vector<std::shared_ptr<Question>> questions;
    for (std::size_t i = begin; i < std::min(begin + width, subgraphs.size()); ++i)
      questions.push_back(source.ask(context, **subgraphs[i]));
    std::size_t i = begin;
    for (std::optional<Trial>& passed : run_packed(source, questions, Effort::Hurried)) {
      if (passed) candidate.ledger->enter_together(*passed);
      if (passed) subgraphs[i]->reset();
      ++i;
    }
  }
}

/// A compiler may have no tensors for shapes. Its users run a simplifier first, so that is a limit and not a fault.
bool loads_with_shapes_folded(const Context& context, const Candidate& candidate) {
  Members members = all_members(context.structure);
  const auto is_derived = [&](NodeId node) { return context.structure.role(node) == Structure::Role::ShapeDerived; };
  if (!candidate.source->traits.compiles || std::erase_if(members, is_derived) == 0) return false;
  const WindowSearch search{context, candidate, KnownFaults::Kept};
  Subgraph subgraph = search.cut(members, Quantisers::Together);
  if (subgraph.copy || subgraph.window.outputs.empty()) return false;
  const Trial folded = search.run(std::move(subgraph), Effort::Hurried);
  return folded.passed() || folded.is_faulty();
}

void resolve_all(const Context& context, std::vector<Planned>& plan, const Candidate& candidate, std::size_t position,
                 const Deployment* deployment) {
  std::optional<Trial>& file = plan.back().failures[position];
  if (deployment != nullptr && plan.back().subgraphs[position]) {
    const bool loads = !file || file->outcome() != Outcome::Refused;
    candidate.ledger->set_refusals(loads                                  ? Refusals::Ignored
                                   : candidate.ledger->has_refused_node() ? Refusals::Unchecked
                                                                          : Refusals::Findings);
    if (!loads && loads_with_shapes_folded(context, candidate)) candidate.ledger->fold_shapes(file->reason());
  }
  for (std::size_t i = 0; i < plan.size(); ++i) {
    std::optional<Trial> failure = std::exchange(plan[i].failures[position], std::nullopt);
    if (failure) context.settings.report("bisecting", static_cast<std::int64_t>(i), std::ssize(plan));
    if (plan[i].kind == Planned::Kind::File && deployment != nullptr) {
      resolve_file(context, candidate, *deployment, std::move(failure));
    } else if (failure) {
      resolve({context, candidate, plan[i].known_faults}, plan[i].members, std::move(failure));
    }
  }
}

}  // namespace

std::vector<WholeRun> run_window_pass(const Context& context, std::span<const Candidate> candidates,
                                      const Deployment* deployment) {
  std::vector<Planned> plan = plan_windows(context, candidates, deployment != nullptr);
  std::vector<WholeRun> wholes(candidates.size());
  std::mutex mutex;
  std::int64_t done = 0;
  const auto try_window = [&](Planned& planned) {
    const bool is_file = planned.kind == Planned::Kind::File;
    std::vector<std::shared_ptr<Question>> asked(candidates.size());
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if (!planned.subgraphs[i]) continue;
      const WindowSearch search{is_file && deployment != nullptr ? deployment->warm() : context, candidates[i],
                                planned.known_faults};
      const auto shared = asked_before(planned, candidates, std::span(asked).first(i));
      Trial trial = shared ? run_trial(*candidates[i].source, shared, Effort::Hurried)
                           : search.run(*planned.subgraphs[i], Effort::Hurried);
      asked[i] = trial.question();
      if (is_file) wholes[i] = WholeRun(context, *candidates[i].source, trial);
      if (is_file && trial.passed()) candidates[i].ledger->cover_refused_shapes(trial.window());
      if (trial.is_clean()) {
        candidates[i].ledger->enter_together(trial);
      } else {
        planned.failures[i] = std::move(trial);
      }
    }
    const std::scoped_lock lock(mutex);
    context.settings.report("windows", ++done, std::ssize(plan));
  };

  // All windows are tried at once, as if none would fail. The whole graph takes longest, so it starts first.
  const auto try_all = [&](Round round) {
    std::vector<Planned*> due;
    for (std::size_t i = 0; i < plan.size(); ++i) {
      Planned& planned = plan[(i + plan.size() - 1) % plan.size()];
      if (planned.round == round) due.push_back(&planned);
    }
    for (std::size_t i = 0; i < candidates.size(); ++i) pass_packed(context, due, candidates[i], i);
    std::atomic<std::size_t> next = 0;
    parallel_for(thread_count(), 1, [&](std::int64_t, std::int64_t) {
      for (std::size_t i = next++; i < due.size(); i = next++) try_window(*due[i]);
    });
  };
  const auto has_failed = [&](std::size_t i) {
    return std::ranges::any_of(plan, [&](const Planned& planned) { return planned.failures[i].has_value(); });
  };
  const auto try_in_doubt = [&](Round round, const auto& is_in_doubt) {
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if (is_in_doubt(i)) continue;
      for (Planned& planned : plan) {
        if (planned.round == round) planned.subgraphs[i].reset();
      }
    }
    try_all(round);
  };
  try_all(Round::First);
  try_in_doubt(Round::Repeats, [&](std::size_t i) {
    return wholes[i].resolution.value_or(1) > kVouchingResolution ||
           std::ranges::count(candidates[i].ledger->bypassed(), 1) > 0 || has_failed(i);
  });
  try_in_doubt(Round::Layers, [&](std::size_t i) { return !has_failed(i) && wholes[i].has_drifted(context); });

  // The failures are then taken in order, so that findings do not depend on timing.
  context.reference.widen();
  for (std::size_t i = 0; i < candidates.size(); ++i) resolve_all(context, plan, candidates[i], i, deployment);
  return wholes;
}

}  // namespace nodediff
