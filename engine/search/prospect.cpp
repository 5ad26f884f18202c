#include "engine/search/prospect.h"

#include <algorithm>
#include <ranges>

namespace nodediff {
namespace {

/// Nodes between twins: a recurrent cell or an attention, spelled out. Sparse observations stretch it.
constexpr int kHorizon = 48;
/// A trial of an observation looks only this part as far.
constexpr int kGlance = 4;
/// Of each kind of candidate, so many are tried. Where nothing says which follows which, it takes more.
constexpr std::size_t kTried = 3;
constexpr std::size_t kTriedBlindly = 24;
/// Where only twins are of interest, so many observations are compared.
constexpr std::size_t kFewCompared = 8;
/// Under this unlikeness a tensor shares too much with another for chance.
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

Prospect::Prospect(const Structure& structure, Trail& trail, const Catalogue& catalogue, const Clues& clues)
    : drift(clues.drift),
      structure_(structure),
      graph_(structure.graph),
      trail_(trail),
      catalogue_(catalogue),
      clues_(clues),
      horizon_(horizon_of(graph_, catalogue)),
      claimed_(catalogue.size()) {
  // A run reads and writes each tensor, and reads the weights.
  for (int id = 0; id < catalogue.size(); ++id) affordable_ += 2 * sizeof(float) * element_count(catalogue[id].shape);
  for (const Edge& edge : graph_.edges) affordable_ += edge.constant.byte_size();
  affordable_ = kAffordableRuns * affordable_ + kAffordableBytes;
}

int Prospect::horizon_of(const Graph& graph, const Catalogue& catalogue) {
  return kHorizon + 2 * kGlance * static_cast<int>(graph.nodes.size()) / std::max(catalogue.size(), 1);
}

void Prospect::claim(ValueId edge, const Likeness& like) {
  claimed_[like.observation] = 1;
  unmended_.clear();
  paired_[edge] = like.observation;
  if (like.layout) habits_[like.layout->order.size()] = like.layout->order;
}

void Prospect::forget() {
  trail_.forget_ahead();
  outlooks_.clear();
  mends_.clear();
}

std::optional<Likeness> Prospect::likeness_of(int observation, ValueId edge, const std::vector<Likeness>& likes) const {
  const auto like = std::ranges::find(likes, observation, &Likeness::observation);
  return like != likes.end() ? *like : catalogue_.compare_with(trail_.value(edge), observation);
}

std::optional<Likeness> Prospect::hint(ValueId edge, const std::vector<Likeness>& likes) const {
  const auto hinted = clues_.hints.find(edge);
  if (hinted == clues_.hints.end()) return std::nullopt;
  const std::optional<Likeness> like = likeness_of(hinted->second, edge, likes);
  // Another layout needs more than a name to be believed.
  return like && (!like->layout || like->unlikeness < kRelated) ? *like : Likeness{hinted->second};
}

bool Prospect::suits(int observation, const Value& own) const {
  const DType dtype = catalogue_[observation].dtype;
  return dtype != DType::Undefined && (!own || is_real(own.dtype()) == is_real(dtype));
}

Value Prospect::load(ValueId edge, const Likeness& like) {
  const Value own = trail_.value(edge);
  return catalogue_.load(like, own ? own.dtype() : graph_.edges[edge].type.dtype);
}

Outlook Prospect::look(ValueId edge, const Value& value, int fed, Until until, ValueId end) {
  Outlook outlook;
  if (!value) return outlook;
  const int horizon = until == Until::Proof || is_spent() ? horizon_ / kGlance : horizon_;
  const std::size_t compared = until == Until::FirstTwin && !is_spent() ? Catalogue::kMany : kFewCompared;
  int since_twin = 0;
  std::set<ValueId> weighted;
  std::vector<NodeId> seen;
  trail_.explore(edge, value, [&](ValueId later, const Value& made) {
    const NodeId id = graph_.edges[later].producer;
    const Node& node = graph_.nodes[id];
    if (seen.empty() || seen.back() != id) seen.push_back(id);
    if (holds_weights(structure_, node) ||
        std::ranges::any_of(node.inputs, [&](ValueId input) { return weighted.contains(input); }))
      weighted.insert(later);
    for (const Likeness& like : catalogue_.compare(made, compared)) {
      double& nearest = outlook.nearest.try_emplace(like.observation, like.unlikeness).first->second;
      nearest = std::min(nearest, like.unlikeness);
      if (like.separation > drift || like.observation == fed || is_claimed(like.observation) ||
          !catalogue_[like.observation].telling || (until == Until::End && later != end))
        continue;
      if (outlook.end != later) outlook.separation = like.separation;
      outlook.end = later;
      // An equal observation is no news.
      if (outlook.twins.insert(like.observation).second) since_twin = 0;
      outlook.proven = weighted.contains(later) || std::ranges::count(graph_.outputs, later) > 0;
    }
    return ++since_twin < horizon && !(until == Until::Proof ? outlook.proven : outlook.closes()) && later != end;
  });
  if (until != Until::FirstTwin || !outlook.closes()) return outlook;
  const auto shared = std::make_shared<const Outlook>(outlook);
  for (const NodeId id : structure_.ancestors(seen, {&outlook.end, 1})) {
    for (const ValueId output : graph_.nodes[id].outputs) {
      if (output != outlook.end) outlooks_[output] = shared;
    }
  }
  return outlook;
}

const Outlook& Prospect::unchanged(ValueId edge, const Value& own) {
  if (!outlooks_.contains(edge)) {
    Outlook outlook = look(edge, own, -1, Until::FirstTwin);
    outlooks_[edge] = std::make_shared<const Outlook>(std::move(outlook));
  }
  return *outlooks_[edge];
}

Outlook Prospect::with(ValueId edge, const Likeness& like, ValueId end) {
  return look(edge, load(edge, like), like.observation, Until::End, end);
}

std::vector<int> Prospect::origins_of(ValueId edge) const {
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

std::vector<int> Prospect::unclaimed_after(const std::vector<int>& origins) const {
  std::set<int> due;
  for (const int origin : origins) due.insert(catalogue_[origin].readers.begin(), catalogue_[origin].readers.end());
  // Without an origin it is made from sizes, and may stand anywhere.
  for (int id = 0; origins.empty() && id < catalogue_.size(); ++id) {
    if (catalogue_.reads(id).empty()) due.insert(id);
  }
  std::vector<int> found;
  while (!due.empty() && std::ssize(found) < horizon_) {
    const int id = due.extract(due.begin()).value();
    if (is_claimed(id)) continue;
    found.push_back(id);
    due.insert(catalogue_[id].readers.begin(), catalogue_[id].readers.end());
  }
  return found;
}

bool Prospect::leads_to(int observation, int later) const {
  for (std::set<int> due{later}; !due.empty() && *due.rbegin() >= observation;) {
    const int id = due.extract(std::prev(due.end())).value();
    if (id == observation) return id != later;
    if (!is_claimed(id)) due.insert(catalogue_.reads(id).begin(), catalogue_.reads(id).end());
  }
  return false;
}

std::vector<Likeness> Prospect::candidates(ValueId edge, const std::vector<Likeness>& likes) {
  const Value own = trail_.value(edge);
  std::vector<Likeness> chosen;
  const auto take = [&](const std::vector<Likeness>& from, std::size_t most, const auto& holds) {
    for (const Likeness& like : from) {
      if (most == 0 || !suits(like.observation, own) || !holds(like)) continue;
      --most;
      if (std::ranges::count(chosen, like.observation, &Likeness::observation) == 0) chosen.push_back(like);
    }
  };
  const auto likenesses_of = [&](const std::vector<int>& observations) {
    std::vector<Likeness> all;
    for (const int id : observations) all.push_back(likeness_of(id, edge, likes).value_or(Likeness{id}));
    return all;
  };
  const auto has_size = [&](const Likeness& like) { return catalogue_.has_size(like.observation, own); };
  const auto is_free = [&](const Likeness& like) { return !is_claimed(like.observation); };
  const std::vector<int> origins = origins_of(edge);
  const std::vector<Likeness> next =
      likenesses_of(catalogue_.has_flow() ? unclaimed_after(origins) : std::vector<int>());

  take(likes, 1, [&](const Likeness& like) { return is_free(like) && like.unlikeness < kRelated; });
  if (const auto named = hint(edge, likes)) take({*named}, 1, has_size);
  take(next, kTried, has_size);
  // The nodes since the last twin may have nothing to stand for them.
  take(likenesses_of(origins), kTried, has_size);
  take(likes, kTried, [&](const Likeness& like) { return is_free(like) && like.unlikeness < kRelated; });
  if (clues_.shapes_may_differ || !own) {
    const auto& dimensions = graph_.edges[edge].type.dimensions;
    const auto is_reshaped = [&](const Likeness& like) {
      const std::size_t rank = catalogue_[like.observation].shape.size();
      return !has_size(like) && (own ? own.tensor().shape().size() == rank : !dimensions || dimensions->size() == rank);
    };
    take(next, 2 * kTried, is_reshaped);
    take(likenesses_of(origins), 1, is_reshaped);
  }
  if (!catalogue_.has_flow() && !is_spent()) take(likes, kTriedBlindly, is_free);

  // Values that have nothing in common say nothing of their layout.
  for (Likeness& like : chosen) {
    if (like.unlikeness < kRelated || !own || habits_.empty() || !has_size(like)) continue;
    for (const Layout& layout : layouts_between(own.tensor().shape(), catalogue_[like.observation].shape)) {
      const auto habit = habits_.find(layout.order.size());
      if (habit != habits_.end() && habit->second == layout.order) like.layout = layout;
    }
  }
  return chosen;
}

/// Whether its only reader, such as a Relu, would hand it on unchanged, so that it may as well be that node's result.
bool Prospect::is_absorbed(ValueId edge, const Value& fed) {
  if (graph_.edges[edge].readers.size() != 1 || std::ranges::count(graph_.outputs, edge) > 0) return false;
  const OpTraits& traits = graph_.nodes[graph_.edges[edge].readers[0]].op.traits();
  bool absorbed = false;
  if (traits.elementwise && !traits.moves && !traits.cast) {
    trail_.explore(edge, fed, [&](ValueId, const Value& made) {
      const std::vector<Likeness> likes = catalogue_.compare(made, kFewCompared);
      absorbed = separation(fed, made) == 0 && std::ranges::count(likes, 0, &Likeness::separation) < 2;
      return false;
    });
  }
  return absorbed;
}

std::optional<Likeness> Prospect::mend(ValueId edge, const std::vector<Likeness>& likes) {
  std::optional<Likeness> best;
  const Value own = trail_.value(edge);
  if (graph_.edges[edge].readers.empty() || (own && !own.is_tensor())) return best;
  // Without proof, a tensor of the next layer would do as well.
  std::vector<int> nearby = catalogue_.has_flow() ? origins_of(edge) : std::vector<int>();
  if (catalogue_.has_flow())
    std::ranges::copy(unclaimed_after(nearby) | std::views::take(kGlance * kTried), std::back_inserter(nearby));
  std::size_t most = 0;
  for (const Likeness& like : candidates(edge, likes)) {
    const Value fed = load(edge, like);
    if (is_absorbed(edge, fed)) continue;
    const Outlook outlook = look(edge, fed, like.observation, Until::Proof);
    if (outlook.proven) return like;
    const bool plausible = like.unlikeness < kRelated || std::ranges::count(nearby, like.observation) > 0;
    if (plausible && outlook.twins.size() > most) best = like;
    if (plausible) most = std::max(most, outlook.twins.size());
    if (is_spent()) break;
  }
  unmended_.insert(edge);
  return best;
}

std::optional<Likeness> Prospect::instead_of_echo(ValueId edge, const Value& own, const Likeness& twin,
                                                  const std::vector<Likeness>& likes) {
  if (!clues_.each_saved_apart || !is_claimed(twin.observation) || clues_.hints.contains(edge) ||
      structure_.is_fixed(edge) || unchanged(edge, own).closes())
    return std::nullopt;
  return mend(edge, likes);
}

bool Prospect::is_wrongly_transposed(ValueId edge, const Value& own, const Likeness& twin) {
  if (!twin.layout || catalogue_[twin.observation].shape != own.tensor().shape()) return false;
  const std::size_t as_meant = look(edge, own, twin.observation, Until::Proof).twins.size();
  const std::size_t as_stored = look(edge, load(edge, {twin.observation}), twin.observation, Until::Proof).twins.size();
  // Where nothing after it tells, only a layout that other tensors had is believed.
  return as_stored != as_meant ? as_stored > as_meant : !habits_.contains(twin.layout->order.size());
}

std::optional<int> Prospect::next_mend(ValueId edge) {
  const auto next = next_mended(edge);
  return next ? std::optional(next->second) : std::nullopt;
}

std::optional<std::pair<ValueId, int>> Prospect::next_mended(ValueId edge) {
  std::vector<ValueId> later;
  trail_.explore(edge, trail_.value(edge), [&](ValueId each, const Value&) {
    later.push_back(each);
    return std::ssize(later) < horizon_ && !is_spent();
  });
  for (const ValueId each : later) {
    if (is_spent()) break;
    if (!mends_.contains(each)) mends_[each] = mend(each, catalogue_.compare(trail_.value(each)));
    if (mends_[each]) return std::pair(each, mends_[each]->observation);
    if (!clues_.results.empty() && clues_.hints.contains(each)) return std::pair(each, clues_.hints.at(each));
  }
  return std::nullopt;
}

bool Prospect::lies_on_the_way(ValueId edge, int observation) {
  if (catalogue_.has_flow() && std::ranges::count(unclaimed_after(origins_of(edge)), observation) == 0) return false;
  const auto mended = next_mended(edge);
  if (!mended || !catalogue_.has_flow()) return !mended || observation != mended->second;
  return leads_to(observation, mended->second) && !is_source_of(observation, mended->first, mended->second);
}

bool Prospect::is_source_of(int observation, ValueId edge, int result) const {
  const Window window = window_to(graph_, {edge}, [&](ValueId each) { return paired_.contains(each); });
  std::unordered_map<ValueId, Value> given;
  for (const ValueId input : window.inputs) {
    if (paired_.contains(input)) given[input] = catalogue_.load({paired_.at(input)});
  }
  return std::ranges::any_of(given, [&](const auto& origin) {
    if (catalogue_[paired_.at(origin.first)].shape != catalogue_[observation].shape) return false;
    auto other = given;
    other[origin.first] = catalogue_.load({observation});
    return separation(outcome_of(window, trail_.oracle(), other), catalogue_.load({result})) <= drift;
  });
}

}  // namespace nodediff
