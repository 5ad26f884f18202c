#include "engine/pairing/lookahead.h"

#include <algorithm>
#include <ranges>

#include "engine/analysis/work.h"

namespace nodediff {
namespace {

/// Nodes between matches: a recurrent cell or an attention, spelled out. Sparse observations stretch it.
constexpr int kHorizon = 48;
/// A trial of an observation looks only this part as far.
constexpr int kGlance = 4;
/// Of each kind of candidate, so many are tried. Where nothing says which follows which, it takes more.
constexpr std::size_t kTried = 3;
constexpr std::size_t kTriedBlindly = 24;
/// Where only matches are of interest, so many observations are compared.
constexpr std::size_t kFewCompared = 8;
/// Under this dissimilarity a tensor shares too much with another for chance.
constexpr double kRelated = 0.8;
/// Searching may take the work of so many runs, and this much more, which is a few seconds.
constexpr std::size_t kAffordableRuns = 30;
constexpr std::size_t kAffordableBytes = std::size_t{1} << 31U;

bool holds_weights(const Structure& structure, const Node& node) {
  const OpTraits& traits = node.op.traits();
  const auto is_fixed = [&](ValueId input) { return input != kAbsent && structure.is_fixed(input); };
  return (traits.product && std::ranges::any_of(node.inputs, is_fixed)) || !node.bodies.empty() ||
         (!traits.moves && std::ranges::any_of(node.inputs, [&](ValueId input) {
           const Value& constant = input == kAbsent ? Value() : structure.graph.edges[input].constant;
           return constant.is_tensor() && is_real(constant.dtype()) && constant.tensor().size() > 1;
         }));
}

}  // namespace

Lookahead::Lookahead(const Structure& structure, Replay& replay, const Observations& observed,
                     const PairingPriors& priors)
    : tolerance(priors.tolerance),
      structure_(structure),
      graph_(structure.graph),
      replay_(replay),
      observed_(observed),
      priors_(priors),
      horizon_(horizon_of(graph_, observed)),
      claimed_(observed.size()) {
  // A run reads and writes each tensor, and reads the weights.
  for (int id = 0; id < observed.size(); ++id) affordable_ += 2 * sizeof(float) * element_count(observed[id].shape);
  affordable_ += bytes_of_weights(graph_);
  affordable_ = kAffordableRuns * affordable_ + kAffordableBytes;
}

int Lookahead::horizon_of(const Graph& graph, const Observations& observed) {
  return kHorizon + 2 * kGlance * static_cast<int>(graph.nodes.size()) / std::max(observed.size(), 1);
}

void Lookahead::claim(ValueId edge, const Similarity& like) {
  claimed_[like.observation] = 1;
  unrepaired_.clear();
  paired_[edge] = like.observation;
  if (like.layout) axis_orders_[like.layout->order.size()] = like.layout->order;
}

void Lookahead::forget() {
  replay_.forget_ahead();
  results_.clear();
  repairs_.clear();
}

std::optional<Similarity> Lookahead::similarity_of(int observation, ValueId edge,
                                                   const std::vector<Similarity>& likes) const {
  const auto like = std::ranges::find(likes, observation, &Similarity::observation);
  return like != likes.end() ? *like : observed_.compare_with(replay_.value(edge), observation);
}

std::optional<Similarity> Lookahead::hint(ValueId edge, const std::vector<Similarity>& likes) const {
  const auto hinted = priors_.hints.find(edge);
  if (hinted == priors_.hints.end()) return std::nullopt;
  const std::optional<Similarity> like = similarity_of(hinted->second, edge, likes);
  // Another layout needs more than a name to be believed.
  return like && (!like->layout || like->dissimilarity < kRelated) ? *like : Similarity{hinted->second};
}

bool Lookahead::suits(int observation, const Value& own) const {
  const DType dtype = observed_[observation].dtype;
  return dtype != DType::Undefined && (!own || is_real(own.dtype()) == is_real(dtype));
}

Value Lookahead::load(ValueId edge, const Similarity& like) {
  const Value own = replay_.value(edge);
  return observed_.load(like, own ? own.dtype() : graph_.edges[edge].type.dtype);
}

LookaheadResult Lookahead::look(ValueId edge, const Value& value, int fed, Until until, ValueId end) {
  LookaheadResult ahead;
  if (!value) return ahead;
  const int horizon = until == Until::Proof || is_spent() ? horizon_ / kGlance : horizon_;
  const std::size_t compared = until == Until::FirstMatch && !is_spent() ? Observations::kMany : kFewCompared;
  int since_match = 0;
  std::set<ValueId> weighted;
  std::vector<NodeId> seen;
  replay_.explore(edge, value, [&](ValueId later, const Value& made) {
    const NodeId id = graph_.edges[later].producer;
    const Node& node = graph_.nodes[id];
    if (seen.empty() || seen.back() != id) seen.push_back(id);
    if (holds_weights(structure_, node) ||
        std::ranges::any_of(node.inputs, [&](ValueId input) { return weighted.contains(input); }))
      weighted.insert(later);
    for (const Similarity& like : observed_.compare(made, compared)) {
      double& nearest = ahead.nearest.try_emplace(like.observation, like.dissimilarity).first->second;
      nearest = std::min(nearest, like.dissimilarity);
      if (like.separation > tolerance || like.observation == fed || is_claimed(like.observation) ||
          !observed_[like.observation].distinctive || (until == Until::End && later != end))
        continue;
      if (ahead.end != later) ahead.separation = like.separation;
      ahead.end = later;
      // An equal observation is no news.
      if (ahead.matches.insert(like.observation).second) since_match = 0;
      ahead.proven = weighted.contains(later) || std::ranges::count(graph_.outputs, later) > 0;
    }
    return ++since_match < horizon && !(until == Until::Proof ? ahead.proven : ahead.closes()) && later != end;
  });
  if (until != Until::FirstMatch || !ahead.closes()) return ahead;
  const auto shared = std::make_shared<const LookaheadResult>(ahead);
  for (const NodeId id : structure_.ancestors(seen, {&ahead.end, 1})) {
    for (const ValueId output : graph_.nodes[id].outputs) {
      if (output != ahead.end) results_[output] = shared;
    }
  }
  return ahead;
}

const LookaheadResult& Lookahead::unchanged(ValueId edge, const Value& own) {
  if (!results_.contains(edge)) {
    LookaheadResult ahead = look(edge, own, -1, Until::FirstMatch);
    results_[edge] = std::make_shared<const LookaheadResult>(std::move(ahead));
  }
  return *results_[edge];
}

LookaheadResult Lookahead::with(ValueId edge, const Similarity& like, ValueId end) {
  return look(edge, load(edge, like), like.observation, Until::End, end);
}

std::vector<int> Lookahead::origins_of(ValueId edge) const {
  const Window window = window_to(graph_, {edge}, [&](ValueId each) {
    return paired_.contains(each) || structure_.is_fixed(each) != structure_.is_fixed(edge);
  });
  std::vector<int> origins;
  for (const ValueId input : window.inputs) {
    if (paired_.contains(input)) origins.push_back(paired_.at(input));
  }
  std::ranges::sort(origins, std::greater());
  return origins;
}

std::vector<int> Lookahead::unclaimed_after(const std::vector<int>& origins) const {
  std::set<int> due;
  for (const int origin : origins) due.insert(observed_[origin].readers.begin(), observed_[origin].readers.end());
  // Without an origin it is made from sizes, and may stand anywhere.
  for (int id = 0; origins.empty() && id < observed_.size(); ++id) {
    if (observed_.reads(id).empty()) due.insert(id);
  }
  std::vector<int> found;
  while (!due.empty() && std::ssize(found) < horizon_) {
    const int id = due.extract(due.begin()).value();
    if (is_claimed(id)) continue;
    found.push_back(id);
    due.insert(observed_[id].readers.begin(), observed_[id].readers.end());
  }
  return found;
}

bool Lookahead::leads_to(int observation, int later) const {
  for (std::set<int> due{later}; !due.empty() && *due.rbegin() >= observation;) {
    const int id = due.extract(std::prev(due.end())).value();
    if (id == observation) return id != later;
    if (!is_claimed(id)) due.insert(observed_.reads(id).begin(), observed_.reads(id).end());
  }
  return false;
}

std::vector<Similarity> Lookahead::candidates(ValueId edge, const std::vector<Similarity>& likes) {
  const Value own = replay_.value(edge);
  std::vector<Similarity> chosen;
  const auto take = [&](const std::vector<Similarity>& from, std::size_t most, const auto& holds) {
    for (const Similarity& like : from) {
      if (most == 0 || !suits(like.observation, own) || !holds(like)) continue;
      --most;
      if (std::ranges::count(chosen, like.observation, &Similarity::observation) == 0) chosen.push_back(like);
    }
  };
  const auto similarities_of = [&](const std::vector<int>& observations) {
    std::vector<Similarity> all;
    for (const int id : observations) all.push_back(similarity_of(id, edge, likes).value_or(Similarity{id}));
    return all;
  };
  const auto has_size = [&](const Similarity& like) { return observed_.has_size(like.observation, own); };
  const auto is_free = [&](const Similarity& like) { return !is_claimed(like.observation); };
  const std::vector<int> origins = origins_of(edge);
  const std::vector<Similarity> next =
      similarities_of(observed_.has_flow() ? unclaimed_after(origins) : std::vector<int>());

  take(likes, 1, [&](const Similarity& like) { return is_free(like) && like.dissimilarity < kRelated; });
  if (const auto named = hint(edge, likes)) take({*named}, 1, has_size);
  take(next, kTried, has_size);
  // The nodes since the last match may have nothing to stand for them.
  take(similarities_of(origins), kTried, has_size);
  take(likes, kTried, [&](const Similarity& like) { return is_free(like) && like.dissimilarity < kRelated; });
  if (priors_.shapes_may_differ || !own) {
    const auto& dimensions = graph_.edges[edge].type.dimensions;
    const auto is_reshaped = [&](const Similarity& like) {
      const std::size_t rank = observed_[like.observation].shape.size();
      return !has_size(like) && (own ? own.tensor().shape().size() == rank : !dimensions || dimensions->size() == rank);
    };
    take(next, 2 * kTried, is_reshaped);
    take(similarities_of(origins), 1, is_reshaped);
  }
  if (!observed_.has_flow() && !is_spent()) take(likes, kTriedBlindly, is_free);

  // Values that have nothing in common say nothing of their layout.
  for (Similarity& like : chosen) {
    if (like.dissimilarity < kRelated || !own || axis_orders_.empty() || !has_size(like)) continue;
    for (const Layout& layout : layouts_between(own.tensor().shape(), observed_[like.observation].shape)) {
      const auto usual = axis_orders_.find(layout.order.size());
      if (usual != axis_orders_.end() && usual->second == layout.order) like.layout = layout;
    }
  }
  return chosen;
}

/// Whether its only reader, such as a Relu, would hand it on unchanged, so that it may as well be that node's result.
bool Lookahead::is_absorbed(ValueId edge, const Value& fed) {
  if (graph_.edges[edge].readers.size() != 1 || std::ranges::count(graph_.outputs, edge) > 0) return false;
  const OpTraits& traits = graph_.nodes[graph_.edges[edge].readers[0]].op.traits();
  bool absorbed = false;
  if (traits.elementwise && !traits.moves && !traits.cast) {
    replay_.explore(edge, fed, [&](ValueId, const Value& made) {
      const std::vector<Similarity> likes = observed_.compare(made, kFewCompared);
      absorbed = separation(fed, made) == 0 && std::ranges::count(likes, 0, &Similarity::separation) < 2;
      return false;
    });
  }
  return absorbed;
}

std::optional<Similarity> Lookahead::repair(ValueId edge, const std::vector<Similarity>& likes) {
  std::optional<Similarity> best;
  const Value own = replay_.value(edge);
  if (graph_.edges[edge].readers.empty() || (own && !own.is_tensor())) return best;
  // Without proof, a tensor of the next layer would do as well.
  std::vector<int> nearby = observed_.has_flow() ? origins_of(edge) : std::vector<int>();
  if (observed_.has_flow())
    std::ranges::copy(unclaimed_after(nearby) | std::views::take(kGlance * kTried), std::back_inserter(nearby));
  std::size_t most = 0;
  for (const Similarity& like : candidates(edge, likes)) {
    const Value fed = load(edge, like);
    if (is_absorbed(edge, fed)) continue;
    const LookaheadResult ahead = look(edge, fed, like.observation, Until::Proof);
    if (ahead.proven) return like;
    const bool plausible = like.dissimilarity < kRelated || std::ranges::count(nearby, like.observation) > 0;
    if (plausible && ahead.matches.size() > most) best = like;
    if (plausible) most = std::max(most, ahead.matches.size());
    if (is_spent()) break;
  }
  unrepaired_.insert(edge);
  return best;
}

std::optional<Similarity> Lookahead::repair_duplicate(ValueId edge, const Value& own, const Similarity& match,
                                                      const std::vector<Similarity>& likes) {
  if (!priors_.each_saved_apart || !is_claimed(match.observation) || priors_.hints.contains(edge) ||
      structure_.is_fixed(edge) || unchanged(edge, own).closes())
    return std::nullopt;
  return repair(edge, likes);
}

bool Lookahead::is_wrongly_transposed(ValueId edge, const Value& own, const Similarity& match) {
  if (!match.layout || observed_[match.observation].shape != own.tensor().shape()) return false;
  const std::size_t as_meant = look(edge, own, match.observation, Until::Proof).matches.size();
  const std::size_t as_stored =
      look(edge, load(edge, {match.observation}), match.observation, Until::Proof).matches.size();
  // Where nothing after it tells, only a layout that other tensors had is believed.
  return as_stored != as_meant ? as_stored > as_meant : !axis_orders_.contains(match.layout->order.size());
}

std::optional<int> Lookahead::next_repair(ValueId edge) {
  const auto next = next_repaired(edge);
  return next ? std::optional(next->second) : std::nullopt;
}

std::optional<std::pair<ValueId, int>> Lookahead::next_repaired(ValueId edge) {
  std::vector<ValueId> later;
  replay_.explore(edge, replay_.value(edge), [&](ValueId each, const Value&) {
    later.push_back(each);
    return std::ssize(later) < horizon_ && !is_spent();
  });
  for (const ValueId each : later) {
    if (is_spent()) break;
    if (!repairs_.contains(each)) repairs_[each] = repair(each, observed_.compare(replay_.value(each)));
    if (repairs_[each]) return std::pair(each, repairs_[each]->observation);
    if (!priors_.results.empty() && priors_.hints.contains(each)) return std::pair(each, priors_.hints.at(each));
  }
  return std::nullopt;
}

bool Lookahead::lies_on_the_way(ValueId edge, int observation) {
  if (observed_.has_flow() && std::ranges::count(unclaimed_after(origins_of(edge)), observation) == 0) return false;
  const auto repaired = next_repaired(edge);
  if (!repaired || !observed_.has_flow()) return !repaired || observation != repaired->second;
  return leads_to(observation, repaired->second) && !is_source_of(observation, repaired->first, repaired->second);
}

bool Lookahead::is_source_of(int observation, ValueId edge, int result) const {
  const Window window = window_to(graph_, {edge}, [&](ValueId each) { return paired_.contains(each); });
  std::unordered_map<ValueId, Value> given;
  for (const ValueId input : window.inputs) {
    if (paired_.contains(input)) given[input] = observed_.load({paired_.at(input)});
  }
  return std::ranges::any_of(given, [&](const auto& origin) {
    if (observed_[paired_.at(origin.first)].shape != observed_[observation].shape) return false;
    auto other = given;
    other[origin.first] = observed_.load({observation});
    return separation(outcome_of(window, replay_.oracle(), other), observed_.load({result})) <= tolerance;
  });
}

}  // namespace nodediff
