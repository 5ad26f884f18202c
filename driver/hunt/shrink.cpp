#include "driver/hunt/shrink.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/analysis/windows.h"
#include "engine/search/reduce.h"
#include "executors/cpu/cpu.h"
#include "importers/synthesis/edits.h"

namespace nodediff::hunt {
namespace {

using synthesis::Edit;

/// An error is not shrunk to below this many times its budget, so that it also shows on another processor.
constexpr double kClearScore = 8;
/// Loads for making one example small. A crash and a compiler's load each take a hundred times as long.
constexpr int kMostLoads = 300;
constexpr int kMostSlowLoads = 24;

/// Drives the reducer. Its items are the edits that have not been made.
class Shrinker {
 public:
  Shrinker(const Examiner& examiner, Sketch sketch, const Probe& seen, int loads, std::string kernel = "")
      : examiner_(examiner),
        best_(std::move(sketch)),
        seen_(seen),
        loads_left_(loads),
        kept_kernel_(std::move(kernel)),
        kernels_(seen.kernels) {}

  /// Whether any edit held.
  bool try_all(const std::vector<Edit>& edits) {
    Items unmade(edits.size() + 1);
    std::iota(unmade.begin(), unmade.end(), 0);
    // Each is tried once on the executor. The last item is no edit, but the reducer never empties its list.
    std::set<std::int32_t> needed{unmade.back()};
    const auto fails = [&](const Items& fewer) {
      const std::int32_t dropped = *std::ranges::mismatch(unmade, fewer).in1;
      if (needed.contains(dropped)) return false;
      const Effect effect = attempt(edits[dropped]);
      if (effect == Effect::RemovesFault) needed.insert(dropped);
      if (effect == Effect::None) unmade = fewer;
      return effect == Effect::None;
    };
    without_spares(unmade, fails);
    for (const std::int32_t item : std::span(unmade).first(unmade.size() - 1)) {
      if (Sketch copy = best_; needed.contains(item) && !edits[item].need.empty() && edits[item].apply(copy))
        needs_.insert(edits[item].need);
    }
    return unmade.size() <= edits.size();
  }

  const Sketch& best() const { return best_; }
  /// At fault in the best sketch.
  const std::vector<std::string>& kernels() const { return kernels_; }
  std::vector<std::string> needs() const { return {needs_.begin(), needs_.end()}; }

 private:
  enum class Effect { None, RemovesFault, Invalid };

  Effect attempt(const Edit& edit) {
    std::optional<Sketch> next = loads_left_ > 0 ? edited(best_, edit, cpu::oracle()) : std::nullopt;
    if (!next) return Effect::Invalid;
    --loads_left_;
    const Probe now = examiner_.probe(*next);
    if (now.outcome != seen_.outcome || now.kind != seen_.kind || now.timed_out ||
        now.score < std::min(seen_.score / 2, kClearScore) ||
        (!kept_kernel_.empty() && std::ranges::count(now.kernels, kept_kernel_) == 0))
      return Effect::RemovesFault;
    kernels_ = now.kernels;
    best_ = std::move(*next);
    return Effect::None;
  }

  const Examiner& examiner_;
  Sketch best_;
  Probe seen_;
  int loads_left_;
  std::string kept_kernel_;
  std::vector<std::string> kernels_;
  std::set<std::string> needs_;
};

/// The case with this sketch, if a full check finds the same kind of fault in it.
std::optional<Case> confirmed(const Examiner& examiner, const Sketch& sketch, const Probe& seen, const Finding& like) {
  Examination examination = examiner.examine(sketch, seen);
  for (Finding& finding : examination.result.findings) {
    // A fault may need two nodes only because one of them makes a constant, or an unusual tensor, for the other.
    const bool is_within = std::ranges::all_of(
        finding.nodes, [&](const std::string& node) { return std::ranges::count(like.nodes, node) > 0; });
    const auto is_numeric = [](const Finding& any) {
      return any.kind == FindingKind::Values || any.kind == FindingKind::Precision;
    };
    if (is_within && (finding.kind == like.kind || (is_numeric(finding) && is_numeric(like))))
      return Case{sketch, examination.graph, std::move(finding), {}, true};
  }
  return std::nullopt;
}

bool is_faulty(const Probe& probe) {
  return probe.outcome != Trial::Outcome::Passed && probe.outcome != Trial::Outcome::Unjudged;
}

}  // namespace

Case isolated(const Examiner& examiner, Case found, const Probe& seen) {
  const Finding& finding = found.finding;
  if (!finding.evidence) return found;
  const Window window = finding.path.empty() ? finding.evidence->window
                                             : window_of(*found.graph, {found.graph->find_node(finding.path[0])});
  const bool is_all = window.nodes.size() == found.sketch.steps.size();
  Sketch cut = is_all || window.nodes.empty() ? found.sketch : cut_out(found.sketch, window);
  const bool is_unsteady = finding.kind == FindingKind::Nondeterministic;
  const Probe alone = is_all || seen.timed_out || is_unsteady ? seen : examiner.probe(cut);
  if (!is_faulty(alone)) return found;
  found.sketch = cut;
  found.kernels = alone.kernels;
  if (alone.timed_out || is_unsteady) return found;
  Shrinker shrinker(examiner, std::move(cut), alone, kMostLoads);
  found.can_shrink = true;
  if (shrinker.try_all(simplifications_of(found.sketch))) {
    std::optional<Case> simple = confirmed(examiner, shrinker.best(), alone, finding);
    if (!simple) return found;
    found = std::move(*simple);
  }
  found.needs = shrinker.needs();
  found.kernels = shrinker.kernels();
  return found;
}

Case shrunk(const Examiner& examiner, Case found, const std::string& kernel) {
  if (!found.can_shrink) return found;
  const Probe seen = examiner.probe(found.sketch);
  if (!is_faulty(seen)) return found;
  const bool is_slow = examiner.compiles() || seen.outcome == Trial::Outcome::Failed;
  Shrinker shrinker(examiner, found.sketch, seen, is_slow ? kMostSlowLoads : kMostLoads, kernel);
  while (shrinker.try_all(reductions_of(shrinker.best()))) continue;
  std::optional<Case> small = confirmed(examiner, shrinker.best(), seen, found.finding);
  if (!small || small->finding.ops != found.finding.ops) return found;
  small->needs = std::move(found.needs);
  small->finding.pass = found.finding.pass;
  return std::move(*small);
}

}  // namespace nodediff::hunt
