#include "engine/search/resolve.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "engine/analysis/repeats.h"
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

/// Runs each site that is still whole, and visits its trial. A visit may exclude the nodes of later ones.
void try_sites(const WindowSearch& search, const std::vector<Members>& sites, FindingKind expected,
               const std::function<void(Trial)>& visit) {
  std::vector<Subgraph> subgraphs;
  for (const Members& site : sites) {
    Subgraph subgraph = search.cut(site, Quantisers::Apart);
    if (search.members_of(subgraph.window) == site && !subgraph.window.outputs.empty())
      subgraphs.push_back(std::move(subgraph));
  }
  std::size_t next = 0;
  const auto run_alone_until = [&](std::size_t end) {
    for (; next < end; ++next) {
      if (!search.holds_excluded(subgraphs[next].window)) visit(search.run(subgraphs[next], Effort::Full));
    }
  };
  // Only wrong values leave the rest of a pack unharmed.
  if (expected == FindingKind::Values || expected == FindingKind::Precision) {
    search.run_packed(subgraphs, Effort::Full, [&](std::size_t position, Trial trial) {
      run_alone_until(position);
      ++next;
      if (!search.holds_excluded(trial.window())) visit(std::move(trial));
    });
  }
  run_alone_until(subgraphs.size());
}

/// What an optimiser does to a pattern in one place, it does in the others. A site that fails as the first did needs no
/// bisection, and any other failure there is left to the windows.
void try_sites_like(const WindowSearch& search, const Members& pattern, Outcome outcome, FindingKind kind) {
  Source& source = *search.candidate.source;
  try_sites(search, sites_like(search.context.structure, pattern, search.excluded()), kind, [&](Trial trial) {
    if (trial.outcome() != outcome) return;
    const bool is_steady = trial.confirm(source, Effort::Full);
    if (trial.outcome() != outcome) return;
    if (!is_steady) return enter(search, bisect(search, std::move(trial)));
    trial.conclude();
    enter(search, std::move(trial));
  });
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
  const Members pattern = search.members_of(found.window());
  const Outcome outcome = found.outcome();
  const FindingKind kind = found.finding() ? found.finding()->kind : FindingKind::Values;
  enter(search, std::move(found));
  if (blamed.size() == 1 && search.context.deployment != nullptr) try_others_like(search, blamed[0]);
  if (more && blamed.size() > 1 && blamed.size() <= kLargestFusion && kind != FindingKind::Nondeterministic)
    try_sites_like(search, pattern, outcome, kind);
  return more;
}

}  // namespace

void resolve(const WindowSearch& search, const Members& members, std::optional<Trial> first) {
  if (first && search.holds_excluded(first->window())) first.reset();
  if (first && first->was_packed()) first->confirm(*search.candidate.source, Effort::Hurried);
  if (first && first->passed()) return search.candidate.ledger->enter_together(*first);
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

bool try_earlier_fusions(const WindowSearch& search) {
  const Ledger* earlier = search.candidate.earlier;
  if (earlier == nullptr || earlier->findings().empty()) return false;
  std::unordered_map<std::string_view, NodeId> ids;
  for (const Node& node : search.context.graph.nodes) ids.emplace(node.name, static_cast<NodeId>(ids.size()));
  std::map<FindingKind, std::vector<Members>> sites;
  for (const Finding& finding : earlier->findings()) {
    // With a trigger, it would not stand for a finding on these inputs.
    if (finding.scope != Scope::Fused || !finding.path.empty() || !finding.trigger.empty()) continue;
    Members nodes;
    for (const std::string& name : finding.nodes) {
      if (ids.contains(name)) nodes.push_back(ids[name]);
    }
    std::erase_if(nodes, [&](NodeId node) { return search.context.structure.role(node) == Structure::Role::Constant; });
    sites[finding.kind].push_back(std::move(nodes));
  }
  std::erase_if(
      sites, [](const auto& some) { return some.first == FindingKind::Refused || some.first == FindingKind::State; });
  bool recurs = false;
  for (const auto& [kind, of_kind] : sites) {
    try_sites(search, of_kind, kind, [&](Trial trial) {
      if (!trial.is_faulty()) return;
      recurs = true;
      // An earlier finding stands for any that shares a node with it, so this needs no confirming, nor the rest a run.
      trial.conclude();
      search.candidate.ledger->enter_together(trial);
      const auto is_excluded = [&](NodeId node) { return search.excluded()[node] != 0; };
      for (const Members& site : of_kind) {
        if (!site.empty() && std::ranges::none_of(site, is_excluded)) search.candidate.ledger->break_fusion(site);
      }
    });
  }
  return recurs;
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
