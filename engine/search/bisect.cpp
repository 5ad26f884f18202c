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

class Search {
 public:
  Search(const Inquiry& inquiry, const Trial& failed, Effort effort, bool flaky)
      : inquiry_(inquiry), scene_(inquiry.scene), effort_(effort), repeats_(flaky ? kFlakyRuns : 1), best_(failed) {}

  Trial run() {
    const StillFails fails = [&](const Members& members) { return attempt(members, Quantisers::Together); };
    Members members = ancestors_among(members_of(best_.window));
    // The file itself may be optimised in ways that a slice of it is not.
    if (!best_.window.untouched || fails(members)) {
      shortest_suffix(ancestors_among(shortest_prefix(members, fails)), fails);
      without_spares(members_of(best_.window), [&](const Members& fewer) { return attempt(fewer, Quantisers::Apart); });
    }
    if (best_.outcome == Outcome::Wrong) best_.judge(Effort::Full);
    return std::move(best_);
  }

 private:
  /// Without the constant-only nodes that come along with them.
  Members members_of(const Window& window) const {
    Members members;
    for (const NodeId node : window.nodes) {
      const auto is_output = [&](ValueId edge) { return std::ranges::count(window.outputs, edge) > 0; };
      if (scene_.structure.role(node) != Structure::Role::Constant ||
          std::ranges::any_of(scene_.graph.nodes[node].outputs, is_output))
        members.push_back(node);
    }
    return members;
  }

  /// Whether these fail as the first window did; if so, they are the new best.
  bool attempt(const Members& members, Quantisers quantisers) {
    Subject& subject = *inquiry_.candidate.subject;
    if (subject.is_stopped()) return false;
    if (scene_.settings.progress) {
      scene_.settings.progress(text("nodes ruled out by bisecting, in {}", counted(std::ssize(tried_), "run")),
                               first_size_ - std::ssize(best_.window.nodes), first_size_);
    }
    Excerpt excerpt = inquiry_.cut(members, quantisers);
    const Window& window = excerpt.window;
    if (window.nodes == best_.window.nodes && !best_.window.untouched) return true;
    if (window.outputs.empty() || (repeats_ == 1 && passed_in_node_pass(window)) || !tried_.insert(window.nodes).second)
      return false;
    Trial trial = inquiry_.run(std::move(excerpt), effort_);
    for (int run = 1; run < repeats_ && trial.outcome != best_.outcome && trial.question; ++run)
      trial = run_trial(subject, trial.question, effort_);
    if (trial.outcome != best_.outcome) return false;
    best_ = std::move(trial);
    return true;
  }

  bool passed_in_node_pass(const Window& window) const {
    return scene_.deployment == nullptr && window.nodes.size() == 1 &&
           std::ranges::all_of(window.constants,
                               [&](ValueId edge) { return static_cast<bool>(scene_.graph.edges[edge].constant); });
  }

  /// Those that lead to the wrong output, if they fail too; otherwise all.
  Members ancestors_among(const Members& members) {
    if (best_.outcome != Outcome::Wrong) return members;
    Members kept;
    std::ranges::set_intersection(members, scene_.structure.ancestors(best_.window.nodes, {&best_.judgement.edge, 1}),
                                  std::back_inserter(kept));
    return kept.size() < members.size() && attempt(kept, Quantisers::Together) ? kept : members;
  }

  const Inquiry& inquiry_;
  const Scene& scene_;
  Effort effort_;
  int repeats_;
  Trial best_;
  std::int64_t first_size_ = std::ssize(best_.window.nodes);
  std::set<std::vector<NodeId>> tried_;
};

}  // namespace

Trial bisect(const Inquiry& inquiry, Trial failed) {
  Subject& subject = *inquiry.candidate.subject;
  const int runs_before = subject.runs;
  bool flaky = !failed.confirm(subject, Effort::Hurried);
  const auto search = [&](Effort effort) { return Search(inquiry, failed, effort, flaky).run(); };
  Trial found = search(Effort::Brief);
  if (found.outcome == Outcome::Passed) {
    failed.judge(Effort::Full);
    found = failed.outcome == Outcome::Passed ? failed : search(Effort::Full);
  }
  // Twice, or a fault that comes on every other run could meet a single rerun each time.
  for (int rerun = 0; rerun < 2 && !flaky; ++rerun) {
    flaky = !found.confirm(subject, Effort::Full);
    if (flaky) found = search(Effort::Full);
  }
  found.flaky = flaky;
  found.conclude();
  if (found.finding) found.finding->bisection_runs = subject.runs - runs_before;
  return found;
}

}  // namespace nodediff
