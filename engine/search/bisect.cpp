#include "engine/search/bisect.h"

#include <algorithm>
#include <set>

namespace nodediff {
namespace {

/// How often a window of an unsteady candidate runs before it counts as right.
constexpr int kFlakyRuns = 4;

class Search {
 public:
  Search(const Scene& scene, Candidate& candidate, const Trial& failed, int shadows, int repeats)
      : best(failed),
        scene_(scene),
        candidate_(candidate),
        shadows_(shadows),
        repeats_(repeats),
        members_(members_of(failed.window)) {}

  void run() {
    // The file itself may be optimised in ways that a slice of it is not.
    if (best.window.untouched) {
      if (!keep_ancestors() && !attempt(members_, true)) return;
    } else {
      keep_ancestors();
    }
    find_end();
    keep_ancestors();
    find_start();
    members_ = members_of(best.window);
    while (drop_nodes()) {
    }
  }

  Trial best;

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
  bool attempt(const Members& members, bool pairs) {
    Window window = cut_window(scene_.structure, members, candidate_.healed, pairs);
    if (window.nodes == best.window.nodes && !best.window.untouched) {
      members_ = members;
      return true;
    }
    if (window.outputs.empty() || (repeats_ == 1 && passed_in_node_pass(window)) || !tried_.insert(window.nodes).second)
      return false;
    std::shared_ptr<WindowJudge> judge;
    for (int run = 0; run < repeats_; ++run) {
      Trial trial(scene_, candidate_, window, shadows_, false, judge);
      judge = trial.judge;
      if (trial.outcome != best.outcome) continue;
      best = std::move(trial);
      members_ = members;
      return true;
    }
    return false;
  }

  bool passed_in_node_pass(const Window& window) const {
    return window.nodes.size() == 1 && std::ranges::all_of(window.constants, [&](ValueId edge) {
             return static_cast<bool>(scene_.graph.edges[edge].constant);
           });
  }

  bool keep_ancestors() {
    if (best.outcome != Trial::Outcome::Wrong) return false;
    const std::vector<NodeId> ancestors =
        scene_.structure.ancestors(best.window.nodes, {&best.window.outputs[best.verdict.output], 1});
    Members kept;
    std::ranges::set_intersection(members_, ancestors, std::back_inserter(kept));
    return kept.size() < members_.size() && attempt(kept, true);
  }

  void find_end() {
    const Members all = members_;
    for (std::ptrdiff_t right = 0, wrong = std::ssize(all); wrong - right > 1;) {
      const std::ptrdiff_t middle = (right + wrong) / 2;
      (attempt({all.begin(), all.begin() + middle}, true) ? wrong : right) = middle;
    }
  }

  /// Fusions are short, so the search gallops back from the end, through windows that are cheap to judge.
  void find_start() {
    const Members all = members_;
    std::ptrdiff_t right = 0;
    std::ptrdiff_t wrong = std::ssize(all);
    for (std::ptrdiff_t length = 4; length < wrong; length *= 4)
      (attempt({all.end() - length, all.end()}, true) ? wrong : right) = length;
    while (wrong - right > 1) {
      const std::ptrdiff_t middle = (right + wrong) / 2;
      (attempt({all.end() - middle, all.end()}, true) ? wrong : right) = middle;
    }
  }

  bool drop_nodes() {
    bool dropped = false;
    for (std::ptrdiff_t i = std::ssize(members_); i-- > 0 && members_.size() > 1;) {
      Members fewer = members_;
      fewer.erase(fewer.begin() + i);
      dropped = attempt(fewer, false) || dropped;
    }
    return dropped;
  }

  const Scene& scene_;
  Candidate& candidate_;
  int shadows_;
  int repeats_;
  Members members_;
  std::set<std::vector<NodeId>> tried_;
};

}  // namespace

Bisection bisect(const Scene& scene, Candidate& candidate, Trial failed) {
  const int runs_before = candidate.runs;
  const auto is_steady = [&](const Trial& trial, int shadows, bool hurry) {
    return trial.timed_out || trial.outcome == Trial::Outcome::Refused ||
           trial.agrees_with(Trial(scene, candidate, trial.window, shadows, hurry, trial.judge));
  };
  bool flaky = !is_steady(failed, kAllShadows, true);
  const auto search = [&](int shadows) {
    Search one(scene, candidate, failed, shadows, flaky ? kFlakyRuns : 1);
    one.run();
    one.best.judge_fully();
    return std::move(one.best);
  };
  Trial found = search(kFewShadows);
  if (found.outcome == Trial::Outcome::Passed) {
    failed.judge_fully();
    found = failed.outcome == Trial::Outcome::Passed ? failed : search(kAllShadows);
  }
  // Twice, or a fault that comes on every other run could meet a single rerun each time.
  if (found.outcome != Trial::Outcome::Passed && !flaky &&
      !(is_steady(found, kAllShadows, false) && is_steady(found, kAllShadows, false))) {
    flaky = true;
    found = search(kAllShadows);
  }
  return {std::move(found), flaky, candidate.runs - runs_before};
}

}  // namespace nodediff
