#include "engine/search/bisect.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/search/reduce.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Outcome = Trial::Outcome;

/// How often a window of an unsteady candidate runs before it counts as right.
constexpr int kFlakyRuns = 4;
/// Above this size a window's load costs by its nodes, so one that may never be asked about is not worth adding.
constexpr std::size_t kLargestAhead = 64;

/// Whether the windows that the next few steps may need share a load.
enum class Loads { Packed, Single };

class Bisection {
 public:
  Bisection(const WindowSearch& search, const Trial& failed, Effort effort, bool flaky, Loads loads)
      : search_(search),
        context_(search.context),
        effort_(effort),
        repeats_(flaky ? kFlakyRuns : 1),
        // A crash or a refusal would spoil each pack.
        packs_(loads == Loads::Packed && !flaky && failed.outcome() == Outcome::Wrong && search.pack_width() > 1),
        best_(failed) {}

  Trial run() {
    const StillFails fails = [&](const Members& members) { return attempt(members, Quantisers::Together); };
    const LookAhead ahead = look_ahead(Quantisers::Together);
    Members members = ancestors_among(search_.members_of(best_.window()));
    // The file itself may be optimised in ways that a slice of it is not.
    if (!best_.window().untouched || fails(members)) {
      shortest_suffix(ancestors_among(shortest_prefix(members, fails, ahead)), fails, ahead);
      without_spares(
          search_.members_of(best_.window()), [&](const Members& fewer) { return attempt(fewer, Quantisers::Apart); },
          look_ahead(Quantisers::Apart));
    }
    if (best_.outcome() == Outcome::Wrong) best_.judge(Effort::Full);
    return std::move(best_);
  }

 private:
  LookAhead look_ahead(Quantisers quantisers) {
    if (!packs_) return {};
    return [this, quantisers](const std::vector<Members>& lists) { pack_ahead(lists, quantisers); };
  }

  /// Runs these side by side, if the first of them needs a load.
  void pack_ahead(const std::vector<Members>& lists, Quantisers quantisers) {
    std::vector<Subgraph> subgraphs;
    std::map<std::vector<NodeId>, std::size_t> positions;
    for (const Members& members : lists) {
      Subgraph subgraph = search_.cut(members, quantisers);
      const Window& window = subgraph.window;
      const bool fits =
          window.nodes.size() <= kLargestAhead && !subgraph.copy && subgraphs.size() < search_.pack_width() &&
          std::ranges::none_of(window.nodes, [&](NodeId node) { return search_.candidate.ledger->bypassed()[node]; });
      if (subgraphs.empty() && (!fits || !is_untried(window) || in_pack_.contains(window.nodes))) return;
      if (fits && is_untried(window) && positions.emplace(window.nodes, subgraphs.size()).second)
        subgraphs.push_back(std::move(subgraph));
    }
    in_pack_ = std::move(positions);
    pack_.reset();
    pack_.emplace(search_.pack(subgraphs));
  }

  bool is_best(const Window& window) const { return window.nodes == best_.window().nodes && !best_.window().untouched; }

  bool is_untried(const Window& window) const {
    return !is_best(window) && !window.outputs.empty() && !(repeats_ == 1 && passed_in_node_pass(window)) &&
           !tried_.contains(window.nodes);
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
    if (!is_untried(subgraph.window)) return is_best(subgraph.window);
    tried_.insert(subgraph.window.nodes);
    const auto position = in_pack_.find(subgraph.window.nodes);
    std::optional<Trial> packed = position != in_pack_.end() ? pack_->take(position->second, effort_) : std::nullopt;
    Trial trial = packed                              ? std::move(*packed)
                  : best_.outcome() == Outcome::Wrong ? search_.run(std::move(subgraph), effort_)
                                                      : run_unjudged(source, context_, subgraph);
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
  bool packs_;
  Trial best_;
  std::int64_t first_size_ = std::ssize(best_.window().nodes);
  std::set<std::vector<NodeId>> tried_;
  std::optional<Pack> pack_;
  /// By its nodes, where a window lies in that.
  std::map<std::vector<NodeId>, std::size_t> in_pack_;
};

}  // namespace

Trial bisect(const WindowSearch& search, Trial failed) {
  Source& source = *search.candidate.source;
  const int runs_before = source.runs;
  bool flaky = !failed.confirm(source, Effort::Hurried);
  const auto narrow = [&](Effort effort, Loads loads) { return Bisection(search, failed, effort, flaky, loads).run(); };
  Trial found = narrow(Effort::Brief, Loads::Packed);
  if (found.is_faulty() && found.was_packed()) {
    found.confirm(source, Effort::Full);
    if (found.outcome() != failed.outcome()) found = narrow(Effort::Brief, Loads::Single);
  }
  if (found.passed()) {
    failed.judge(Effort::Full);
    found = failed.passed() ? failed : narrow(Effort::Full, Loads::Single);
  }
  // Twice, or a fault that comes on every other run could meet a single rerun each time.
  if (!flaky) {
    flaky = !found.confirm(source, Effort::Full, 2);
    if (flaky) found = narrow(Effort::Full, Loads::Single);
  }
  if (flaky) found.mark_flaky();
  found.conclude(source.runs - runs_before);
  return found;
}

}  // namespace nodediff
