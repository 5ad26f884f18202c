#include "engine/search/window_pass.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "engine/search/bisect.h"
#include "engine/search/drift.h"
#include "engine/support/parallel.h"

namespace nodediff {
namespace {

using Outcome = Trial::Outcome;

/// One planned window, and its trial on each candidate that did not pass it.
struct Planned {
  Members members;
  bool whole = false;
  std::vector<std::optional<Excerpt>> excerpts;
  std::vector<std::optional<Trial>> failures;
};

/// Nothing where too little is left to run together.
std::optional<Excerpt> excerpt_for(const Scene& scene, const Planned& planned, const Candidate& candidate) {
  const std::vector<char>& healed = candidate.ledger->healed();
  if (planned.whole && std::ranges::count(healed, 1) == 0) return candidate.subject->whole(scene.graph);
  Excerpt excerpt = candidate.subject->cut(scene.structure, planned.members, healed, Quantisers::Together);
  if (excerpt.window.nodes.size() < 2 || excerpt.window.outputs.empty()) return std::nullopt;
  return excerpt;
}

std::vector<Planned> plan_windows(const Scene& scene, std::span<const Candidate> candidates) {
  std::vector<Planned> plan;
  if (std::ranges::any_of(candidates, [](const Candidate& candidate) { return candidate.subject->traits.fuses; })) {
    for (Members& members : pieces_between_steps(scene.structure, [&](NodeId node) { return scene.is_step(node); }))
      plan.push_back({std::move(members)});
    for (Members& members : bands(scene.structure)) plan.push_back({std::move(members)});
  }
  plan.push_back({all_members(scene.structure), true});
  for (const Candidate& candidate : candidates) {
    std::set<std::vector<NodeId>> seen;
    for (Planned& planned : plan) {
      std::optional<Excerpt> excerpt;
      if (planned.whole || candidate.subject->traits.fuses) excerpt = excerpt_for(scene, planned, candidate);
      if (excerpt && !excerpt->window.untouched && !seen.insert(excerpt->window.nodes).second) excerpt.reset();
      planned.excerpts.push_back(std::move(excerpt));
      planned.failures.emplace_back();
    }
  }
  return plan;
}

bool is_clean(const Trial& trial) { return trial.outcome == Outcome::Passed || trial.outcome == Outcome::Unjudged; }

/// Finds and heals one fault after another until the window is clean.
void resolve(const Scene& scene, const Planned& planned, const Candidate& candidate, Trial trial) {
  const auto is_healed = [&](NodeId node) { return candidate.ledger->healed()[node] != 0; };
  for (bool stale = std::ranges::any_of(trial.window.nodes, is_healed);; stale = true) {
    if (stale) {
      std::optional<Excerpt> excerpt = excerpt_for(scene, planned, candidate);
      if (!excerpt) return;
      trial = run_trial(*candidate.subject, scene, std::move(*excerpt), Effort::Hurried);
    }
    if (is_clean(trial)) return;
    const Trial found = bisect(scene, candidate, std::exchange(trial, {}));
    candidate.ledger->enter_together(found);
    if (is_clean(found) || found.window.nodes.empty()) return;
  }
}

/// The question that an earlier candidate was asked, if this one would be asked the same.
std::shared_ptr<Question> asked_before(const Planned& planned, std::span<const Candidate> candidates,
                                       std::span<const std::shared_ptr<Question>> asked) {
  const Excerpt& excerpt = *planned.excerpts[asked.size()];
  const Window& window = excerpt.window;
  for (std::size_t i = 0; i < asked.size() && !excerpt.copy; ++i) {
    if (asked[i] && asked[i]->evidence.window.nodes == window.nodes &&
        asked[i]->evidence.window.outputs == window.outputs &&
        candidates[i].subject->conditions(window.nodes) == candidates[asked.size()].subject->conditions(window.nodes))
      return asked[i];
  }
  return nullptr;
}

}  // namespace

std::vector<char> run_window_pass(const Scene& scene, std::span<const Candidate> candidates) {
  std::vector<Planned> plan = plan_windows(scene, candidates);
  std::vector<char> drifted(candidates.size());
  std::mutex mutex;
  std::int64_t done = 0;
  const auto try_window = [&](Planned& planned) {
    std::vector<std::shared_ptr<Question>> asked(candidates.size());
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if (!planned.excerpts[i]) continue;
      Subject& subject = *candidates[i].subject;
      const auto shared = asked_before(planned, candidates, std::span(asked).first(i));
      Trial trial = shared ? run_trial(subject, shared, Effort::Hurried)
                           : run_trial(subject, scene, *planned.excerpts[i], Effort::Hurried);
      asked[i] = trial.question;
      if (planned.whole && trial.outcome == Outcome::Passed && has_drifted(trial)) drifted[i] = 1;
      if (is_clean(trial)) {
        candidates[i].ledger->enter_together(std::move(trial));
      } else {
        planned.failures[i] = std::move(trial);
      }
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
      resolve(scene, plan[position], candidates[i], *std::exchange(failure, std::nullopt));
    }
  }
  return drifted;
}

}  // namespace nodediff
