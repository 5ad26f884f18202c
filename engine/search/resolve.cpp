#include "engine/search/resolve.h"

#include <algorithm>
#include <set>

#include "engine/search/bisect.h"
#include "engine/support/remarks.h"

namespace nodediff {
namespace {

using Outcome = Trial::Outcome;

/// A window with many faults is searched in parts of this size, so that each fault does not cost a run of all of it.
constexpr std::size_t kPartSize = 24;
constexpr int kFaultsBeforeParts = 2;

/// Parts in which nodes mostly lie beside those that feed them.
std::vector<Members> parts_of(const Graph& graph, const Members& members) {
  std::set<NodeId> left(members.begin(), members.end());
  std::vector<Members> parts(1);
  while (!left.empty()) {
    for (Members pending{*left.rbegin()}; !pending.empty();) {
      const NodeId node = pending.back();
      pending.pop_back();
      if (left.erase(node) == 0) continue;
      if (parts.back().size() == kPartSize) parts.emplace_back();
      parts.back().push_back(node);
      for (const ValueId input : graph.nodes[node].inputs) {
        if (input != kAbsent) pending.push_back(graph.edges[input].producer);
      }
    }
  }
  for (Members& part : parts) std::ranges::sort(part);
  std::ranges::reverse(parts);
  return parts;
}

bool holds_excluded(const Inquiry& inquiry, const Window& window) {
  return std::ranges::any_of(window.nodes, [&](NodeId node) { return inquiry.excluded()[node] != 0; });
}

std::optional<Trial> try_members(const Inquiry& inquiry, const Members& members) {
  Excerpt excerpt = inquiry.cut(members, Quantisers::Together);
  // One node has been run alone already, but only once.
  if (excerpt.window.nodes.size() < (inquiry.scene.deployment != nullptr ? 1 : 2) || excerpt.window.outputs.empty())
    return std::nullopt;
  return inquiry.run(std::move(excerpt), Effort::Hurried);
}

void enter(const Inquiry& inquiry, Trial found) {
  if (found.finding && inquiry.scene.warm && !found.flaky && found.finding->kind != FindingKind::State) {
    // Twice, or a fault that comes on every other run could pass for one that needs earlier runs.
    const Inquiry fresh{inquiry.scene.deployment->cold(), inquiry.candidate, inquiry.erring};
    int faulty = 0;
    for (int run = 0; run < 2; ++run) {
      Excerpt excerpt = found.window.untouched ? fresh.candidate.subject->whole(fresh.scene.graph)
                                               : fresh.cut(found.window.nodes, Quantisers::Apart);
      faulty += fresh.run(std::move(excerpt), Effort::Full).is_faulty() ? 1 : 0;
    }
    if (inquiry.scene.settings.is_stopped()) faulty = 2;
    if (faulty < 2) found.finding->kind = faulty == 0 ? FindingKind::State : FindingKind::Nondeterministic;
    if (faulty < 2) lead_with(*found.finding, remark(faulty == 0 ? Code::AfterEarlierRuns : Code::Unsteady));
  }
  // A search that was cut short has not shown that the fault needs the file.
  if (found.window.untouched && inquiry.scene.settings.is_stopped()) found.window.untouched = false;
  inquiry.candidate.ledger->enter_together(std::move(found));
}

/// No node pass runs as deployed. A kernel that is wrong in one node is likely so in the others, and trying each alone
/// costs far less than bisecting to it.
void try_others_like(const Inquiry& inquiry, NodeId blamed) {
  const Graph& graph = inquiry.scene.graph;
  for (NodeId node = 0; node < std::ssize(graph.nodes); ++node) {
    if (graph.nodes[node].op_type != graph.nodes[blamed].op_type || inquiry.candidate.ledger->healed()[node] != 0)
      continue;
    std::optional<Trial> trial = try_members(inquiry, {node});
    if (trial && trial->is_faulty()) enter(inquiry, bisect(inquiry, std::move(*trial)));
  }
}

/// Whether the window may hold more.
bool narrow_and_enter(const Inquiry& inquiry, Trial failed) {
  Trial found = bisect(inquiry, failed);
  // A slice with open dimensions may be refused, or miss a fusion, where one with fixed sizes is not.
  if (found.window.untouched && !is_clean(found) && inquiry.scene.deployment != nullptr && !inquiry.scene.warm) {
    const Scene& scene = inquiry.scene;
    Trial fixed =
        bisect({{scene.graph, scene.structure, scene.reference, scene.settings}, inquiry.candidate, inquiry.erring},
               std::move(failed));
    if (!fixed.window.untouched && !is_clean(fixed)) found = std::move(fixed);
  }
  const bool more = !is_clean(found) && !found.window.untouched && !found.window.nodes.empty();
  const Members blamed = found.finding ? found.window.nodes : Members();
  enter(inquiry, std::move(found));
  if (blamed.size() == 1 && inquiry.scene.deployment != nullptr) try_others_like(inquiry, blamed[0]);
  return more;
}

}  // namespace

bool is_clean(const Trial& trial) { return trial.outcome == Outcome::Passed || trial.outcome == Outcome::Unjudged; }

void resolve(const Inquiry& inquiry, const Members& members, std::optional<Trial> first) {
  if (first && holds_excluded(inquiry, first->window)) first.reset();
  for (int faults = 0;; ++faults) {
    if (faults == kFaultsBeforeParts && members.size() > 2 * kPartSize) {
      for (const Members& part : parts_of(inquiry.scene.graph, members)) resolve(inquiry, part);
    }
    std::optional<Trial> trial = first ? std::exchange(first, std::nullopt) : try_members(inquiry, members);
    if (!trial || is_clean(*trial)) return;
    if (trial->outcome == Outcome::Refused && !inquiry.candidate.ledger->counts_refusals())
      return inquiry.candidate.ledger->note(remark(Code::SliceRefused));
    if (!narrow_and_enter(inquiry, std::move(*trial))) return;
  }
}

void resolve_file(const Scene& scene, const Candidate& candidate, const Deployment& deployment, Trial file) {
  const Ledger& ledger = *candidate.ledger;
  const Members all = all_members(scene.structure);
  const auto is_whole = [&] { return std::ranges::count(ledger.unusable(), 1) == 0; };
  const auto try_file = [&](const Inquiry& inquiry) {
    return inquiry.run(candidate.subject->whole(scene.graph), Effort::Hurried);
  };
  // What lies behind an unusable node was not judged in the file, so a slice without such nodes stands in for it.
  deployment.set_repeats(true);
  const std::optional<Trial> rest = is_whole() ? file : try_members({deployment.warm(), candidate, Erring::Kept}, all);
  if (rest && rest->outcome == Outcome::Passed) candidate.ledger->cover_refused_shapes(rest->window);
  if (!rest || is_clean(*rest)) return;
  // The cheapest manner that shows a fault is the one to search in.
  for (const auto& [warm, repeats] : {std::pair(false, false), std::pair(true, false), std::pair(true, true)}) {
    deployment.set_repeats(repeats);
    const Inquiry inquiry{warm ? deployment.warm() : deployment.cold(), candidate, Erring::Kept};
    if (is_whole()) {
      Trial trial = repeats ? file : try_file(inquiry);
      if (is_clean(trial)) continue;
      if (!narrow_and_enter(inquiry, std::move(trial))) return;
    }
    resolve(inquiry, all);
    if (file.outcome == Outcome::Refused) return;
  }
}

}  // namespace nodediff
