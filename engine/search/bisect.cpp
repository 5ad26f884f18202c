#include "engine/search/bisect.h"

#include <algorithm>
#include <set>

#include "engine/search/reduce.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Outcome = Trial::Outcome;

/// How often a window of an unsteady candidate runs before it counts as right.
constexpr int kFlakyRuns = 4;

class Bisection {
 public:
  Bisection(const WindowSearch& search, const Trial& failed, Effort effort, bool flaky)
      : search_(search), context_(search.context), effort_(effort), repeats_(flaky ? kFlakyRuns : 1), best_(failed) {}

  Trial run() {
    const StillFails fails = [&](const Members& members) { return attempt(members, Quantisers::Together); };
    Members members = ancestors_among(members_of(best_.window()));
    // The file itself may be optimised in ways that a slice of it is not.
    if (!best_.window().untouched || fails(members)) {
      shortest_suffix(ancestors_among(shortest_prefix(members, fails)), fails);
      without_spares(members_of(best_.window()),
                     [&](const Members& fewer) { return attempt(fewer, Quantisers::Apart); });
    }
    if (best_.outcome() == Outcome::Wrong) best_.judge(Effort::Full);
    return std::move(best_);
  }

 private:
  /// Without the constant-only nodes that come along with them.
  Members members_of(const Window& window) const {
    Members members;
    for (const NodeId node : window.nodes) {
      const auto is_output = [&](ValueId edge) { return std::ranges::count(window.outputs, edge) > 0; };
      if (context_.structure.role(node) != Structure::Role::Constant ||
          std::ranges::any_of(context_.graph.nodes[node].outputs, is_output))
        members.push_back(node);
    }
    return members;
  }

  /// Whether these fail as the first window did; if so, they are the new best.
  bool attempt(const Members& members, Quantisers quantisers) {
    Source& source = *search_.candidate.source;
    if (source.is_stopped()) return false;
    if (context_.settings.progress) {
      context_.settings.progress(text("nodes ruled out by bisecting, in {}", counted(std::ssize(tried_), "run")),
                                 first_size_ - std::ssize(best_.window().nodes), first_size_);
    }
    Subgraph subgraph = search_.cut(members, quantisers);
    const Window& window = subgraph.window;
    if (window.nodes == best_.window().nodes && !best_.window().untouched) return true;
    if (window.outputs.empty() || (repeats_ == 1 && passed_in_node_pass(window)) || !tried_.insert(window.nodes).second)
      return false;
    Trial trial = search_.run(std::move(subgraph), effort_);
    for (int run = 1; run < repeats_ && trial.outcome() != best_.outcome() && trial.question(); ++run)
      trial = run_trial(source, trial.question(), effort_);
    if (trial.outcome() != best_.outcome()) return false;
    best_ = std::move(trial);
    return true;
  }

  bool passed_in_node_pass(const Window& window) const {
    return context_.deployment == nullptr && window.nodes.size() == 1 &&
           std::ranges::all_of(window.constants,
                               [&](ValueId edge) { return static_cast<bool>(context_.graph.edges[edge].constant); });
  }

  /// Those that lead to the wrong output, if they fail too; otherwise all.
  Members ancestors_among(const Members& members) {
    if (best_.outcome() != Outcome::Wrong) return members;
    Members kept;
    std::ranges::set_intersection(members,
                                  context_.structure.ancestors(best_.window().nodes, {&best_.judgement().edge, 1}),
                                  std::back_inserter(kept));
    return kept.size() < members.size() && attempt(kept, Quantisers::Together) ? kept : members;
  }

  const WindowSearch& search_;
  const Context& context_;
  Effort effort_;
  int repeats_;
  Trial best_;
  std::int64_t first_size_ = std::ssize(best_.window().nodes);
  std::set<std::vector<NodeId>> tried_;
};

}  // namespace

Trial bisect(const WindowSearch& search, Trial failed) {
  Source& source = *search.candidate.source;
  const int runs_before = source.runs;
  bool flaky = !failed.confirm(source, Effort::Hurried);
  const auto narrow = [&](Effort effort) { return Bisection(search, failed, effort, flaky).run(); };
  Trial found = narrow(Effort::Brief);
  if (found.passed()) {
    failed.judge(Effort::Full);
    found = failed.passed() ? failed : narrow(Effort::Full);
  }
  // Twice, or a fault that comes on every other run could meet a single rerun each time.
  for (int rerun = 0; rerun < 2 && !flaky; ++rerun) {
    flaky = !found.confirm(source, Effort::Full);
    if (flaky) found = narrow(Effort::Full);
  }
  if (flaky) found.mark_flaky();
  found.conclude(source.runs - runs_before);
  return found;
}

}  // namespace nodediff
