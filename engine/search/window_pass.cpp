#include "engine/search/window_pass.h"

#include <algorithm>
#include <atomic>

#include "engine/ir/statistics.h"
#include "engine/search/bisect.h"
#include "engine/search/check.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// A fusion is a few nodes. A finding with more could not be narrowed.
constexpr std::size_t kLargestFusion = 64;

/// One planned window, and its trial on each candidate that did not pass it.
struct Planned {
  Members members;
  bool whole = false;
  std::vector<std::optional<Window>> windows;
  std::vector<std::optional<Trial>> failures;
};

Window window_for(const Scene& scene, const Planned& planned, const Candidate& candidate) {
  if (planned.whole && std::ranges::count(candidate.healed, 1) == 0) return whole_window(scene.graph);
  return cut_window(scene.structure, planned.members, candidate.healed, true);
}

bool is_worth_running(const Window& window) {
  return window.untouched || (window.nodes.size() > 1 && !window.outputs.empty());
}

std::vector<Planned> plan_windows(const Scene& scene, const std::deque<Candidate>& candidates) {
  std::vector<Planned> plan;
  if (std::ranges::any_of(candidates, [](const Candidate& candidate) { return candidate.traits.fuses; })) {
    for (Members& members : pieces_between_steps(scene.structure, [&](NodeId node) { return scene.is_step(node); }))
      plan.push_back({std::move(members)});
    for (Members& members : bands(scene.structure)) plan.push_back({std::move(members)});
  }
  plan.push_back({all_members(scene.structure), true});
  for (const Candidate& candidate : candidates) {
    std::set<std::vector<NodeId>> seen;
    for (Planned& planned : plan) {
      std::optional<Window> window;
      if (planned.whole || candidate.traits.fuses) window = window_for(scene, planned, candidate);
      if (window && (!is_worth_running(*window) || (!window->untouched && !seen.insert(window->nodes).second)))
        window.reset();
      planned.windows.push_back(std::move(window));
      planned.failures.emplace_back();
    }
  }
  return plan;
}

bool has_drifted(const Trial& trial) {
  for (std::size_t i = 0; i < trial.actual.size(); ++i) {
    const Value& expected = trial.judge->expected()[i];
    if (!expected.is_tensor() || !is_real(expected.dtype()) || compare_form(expected, trial.actual[i]).fault) continue;
    if (relative_error(expected.tensor(), trial.actual[i].tensor()) > (is_half(expected.dtype()) ? 0.05 : 0.01))
      return true;
  }
  return false;
}

void explain_pass(const Trial& trial, Candidate& candidate) {
  if (trial.verdict.carried_wider)
    candidate.note("half-precision values are carried between nodes at a higher precision, which is allowed");
  if (trial.verdict.comparison.ties > 0)
    candidate.note("nodes that run together put some values on the other side of a rounding tie, which is allowed");
  if (trial.verdict.unsettled_shape)
    candidate.note("the shape of a result depends on rounding, so its elements were compared node by node only");
}

void record(const Scene& scene, Candidate& candidate, const Bisection& found) {
  const Trial& trial = found.trial;
  const Window& window = trial.window;
  if (trial.outcome == Trial::Outcome::Refused) {
    for (const NodeId node : window.nodes)
      candidate.leave_unchecked(node, "right alone, but refused together with others: " + trial.refusal);
    if (window.nodes.empty()) candidate.problem = "the model was refused: " + trial.refusal;
    return;
  }
  Finding finding = trial.finding();
  const bool narrowed = window.nodes.size() <= kLargestFusion && !window.untouched;
  finding.scope = window.nodes.size() == 1 ? Scope::Node : narrowed ? Scope::Fused : Scope::Stretch;
  finding.bisection_runs = found.runs;
  if (window.untouched && window.nodes.size() > 1)
    finding.hint += text("{}only when the model is loaded from its own file", finding.hint.empty() ? "" : "; ");
  if (found.flaky) call_nondeterministic(finding);
  if (scene.settings.keep_evidence) {
    finding.evidence = std::make_shared<Evidence>(window, scene.reference.get(window.inputs),
                                                  scene.reference.get(window.constants), trial.judge->expected());
  }
  candidate.blame(window.nodes, std::move(finding));
}

/// Finds and heals one fault after another until the window is clean.
void resolve(const Scene& scene, const Planned& planned, Candidate& candidate, std::optional<Trial> trial) {
  while (true) {
    if (!trial || std::ranges::any_of(trial->window.nodes, [&](NodeId node) { return candidate.healed[node] != 0; })) {
      Window window = window_for(scene, planned, candidate);
      if (!is_worth_running(window)) return;
      trial.emplace(scene, candidate, std::move(window), kAllShadows, true);
    }
    if (trial->outcome == Trial::Outcome::Passed) return;
    const Bisection found = bisect(scene, candidate, std::move(*trial));
    if (found.trial.outcome == Trial::Outcome::Passed) return explain_pass(found.trial, candidate);
    record(scene, candidate, found);
    if (found.trial.window.nodes.empty()) return;
    trial.reset();
  }
}

}  // namespace

std::vector<bool> run_window_pass(const Scene& scene, std::deque<Candidate>& candidates) {
  std::vector<Planned> plan = plan_windows(scene, candidates);
  std::vector<char> drifted(candidates.size());
  std::mutex mutex;
  std::int64_t done = 0;
  const auto try_window = [&](Planned& planned) {
    std::vector<std::shared_ptr<WindowJudge>> judges(candidates.size());
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if (!planned.windows[i]) continue;
      const Window& window = *planned.windows[i];
      for (std::size_t earlier = 0; earlier < i; ++earlier) {
        const bool same = judges[earlier] && planned.windows[earlier]->nodes == window.nodes &&
                          planned.windows[earlier]->outputs == window.outputs;
        if (same && candidates[earlier].conditions(window.nodes) == candidates[i].conditions(window.nodes))
          judges[i] = judges[earlier];
      }
      Trial trial(scene, candidates[i], window, kAllShadows, true, judges[i]);
      judges[i] = trial.judge;
      if (trial.outcome != Trial::Outcome::Passed) {
        planned.failures[i] = std::move(trial);
        continue;
      }
      explain_pass(trial, candidates[i]);
      if (planned.whole && has_drifted(trial)) drifted[i] = 1;
    }
    const std::scoped_lock lock(mutex);
    if (scene.settings.progress) scene.settings.progress("windows", ++done, std::ssize(plan));
  };

  // All windows are tried at once, as if none would fail. The whole graph takes longest, so it starts first.
  std::atomic<std::size_t> next = 0;
  parallel_for(thread_count(), 1, [&](std::int64_t, std::int64_t) {
    for (std::size_t i = next++; i < plan.size(); i = next++) try_window(plan[(i + plan.size() - 1) % plan.size()]);
  });

  // The failures are then taken in order, the smallest kind of window first, so that findings do not depend on timing.
  scene.reference.widen();
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    for (std::size_t position = 0; position < plan.size(); ++position) {
      std::optional<Trial>& failure = plan[position].failures[i];
      if (!failure) continue;
      if (scene.settings.progress)
        scene.settings.progress("bisecting", static_cast<std::int64_t>(position), std::ssize(plan));
      resolve(scene, plan[position], candidates[i], std::exchange(failure, std::nullopt));
    }
  }
  return {drifted.begin(), drifted.end()};
}

}  // namespace nodediff
