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

bool holds_excluded(const WindowSearch& search, const Window& window) {
  return std::ranges::any_of(window.nodes, [&](NodeId node) { return search.excluded()[node] != 0; });
}

std::optional<Trial> try_members(const WindowSearch& search, const Members& members) {
  Subgraph subgraph = search.cut(members, Quantisers::Together);
  // One node has been run alone already, but only once.
  if (subgraph.window.nodes.size() < (search.context.deployment != nullptr ? 1 : 2) || subgraph.window.outputs.empty())
    return std::nullopt;
  return search.run(std::move(subgraph), Effort::Hurried);
}

void enter(const WindowSearch& search, Trial found) {
  if (search.context.warm) {
    const WindowSearch fresh{search.context.deployment->cold(), search.candidate, search.known_faults};
    const Window& window = found.window();
    found.confirm_without_earlier_runs(*search.candidate.source, [&] {
      return fresh.run(window.untouched ? fresh.candidate.source->whole(fresh.context.graph)
                                        : fresh.cut(window.nodes, Quantisers::Apart),
                       Effort::Full);
    });
  }
  search.candidate.ledger->enter_together(found);
}

/// No node pass runs as deployed. A kernel that is wrong in one node is likely so in the others, and trying each alone
/// costs far less than bisecting to it.
void try_others_like(const WindowSearch& search, NodeId blamed) {
  const Graph& graph = search.context.graph;
  for (NodeId node = 0; node < std::ssize(graph.nodes); ++node) {
    if (graph.nodes[node].op_type != graph.nodes[blamed].op_type || search.candidate.ledger->bypassed()[node] != 0)
      continue;
    std::optional<Trial> trial = try_members(search, {node});
    if (trial && trial->is_faulty()) enter(search, bisect(search, std::move(*trial)));
  }
}

/// Whether the window may hold more.
bool narrow_and_enter(const WindowSearch& search, Trial failed) {
  Trial found = bisect(search, failed);
  // A slice with open dimensions may be refused, or miss a fusion, where one with fixed sizes is not.
  if (found.window().untouched && !found.is_clean() && search.context.deployment != nullptr && !search.context.warm) {
    const Context& context = search.context;
    Trial fixed = bisect({{context.graph, context.structure, context.reference, context.settings},
                          search.candidate,
                          search.known_faults},
                         std::move(failed));
    if (!fixed.window().untouched && !fixed.is_clean()) found = std::move(fixed);
  }
  const bool more = !found.is_clean() && !found.window().untouched && !found.window().nodes.empty();
  const Members blamed = found.finding() ? found.window().nodes : Members();
  enter(search, std::move(found));
  if (blamed.size() == 1 && search.context.deployment != nullptr) try_others_like(search, blamed[0]);
  return more;
}

}  // namespace

void resolve(const WindowSearch& search, const Members& members, std::optional<Trial> first) {
  if (first && holds_excluded(search, first->window())) first.reset();
  for (int faults = 0;; ++faults) {
    if (faults == kFaultsBeforeParts && members.size() > 2 * kPartSize) {
      for (const Members& part : parts_of(search.context.graph, members)) resolve(search, part);
    }
    std::optional<Trial> trial = first ? std::exchange(first, std::nullopt) : try_members(search, members);
    if (!trial || trial->is_clean()) return;
    if (trial->outcome() == Outcome::Refused && !search.candidate.ledger->counts_refusals())
      return search.candidate.ledger->note(remark(Code::SliceRefused));
    if (!narrow_and_enter(search, std::move(*trial))) return;
  }
}

void resolve_file(const Context& context, const Candidate& candidate, const Deployment& deployment,
                  std::optional<Trial> file) {
  const SampleLedger& ledger = *candidate.ledger;
  const Members all = all_members(context.structure);
  const auto is_whole = [&] { return std::ranges::count(ledger.unusable(), 1) == 0; };
  const auto try_file = [&](const WindowSearch& search) {
    return search.run(candidate.source->whole(context.graph), Effort::Hurried);
  };
  // What lies behind an unusable node was not judged in the file, so a slice without such nodes stands in for it.
  deployment.set_repeats(true);
  const std::optional<Trial> rest =
      is_whole() ? file : try_members({deployment.warm(), candidate, KnownFaults::Kept}, all);
  if (rest && rest->passed()) candidate.ledger->cover_refused_shapes(rest->window());
  if (!rest || rest->is_clean()) return;
  // The cheapest manner that shows a fault is the one to search in.
  for (const auto& [warm, repeats] : {std::pair(false, false), std::pair(true, false), std::pair(true, true)}) {
    deployment.set_repeats(repeats);
    const WindowSearch search{warm ? deployment.warm() : deployment.cold(), candidate, KnownFaults::Kept};
    if (is_whole()) {
      Trial trial = repeats ? *file : try_file(search);
      if (trial.is_clean()) continue;
      if (!narrow_and_enter(search, std::move(trial))) return;
    }
    resolve(search, all);
    if (file && file->outcome() == Outcome::Refused) return;
  }
}

}  // namespace nodediff
