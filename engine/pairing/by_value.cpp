#include "engine/pairing/by_value.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/pairing/lookahead.h"

namespace nodediff {
namespace {

/// Under this dissimilarity, an observation may be a wrong value of a tensor though nothing after it says so.
constexpr double kNear = 0.6;
/// One fit is clearly better than another that is so many times further off.
constexpr double kClearly = 2;
/// A name outweighs a fit that is this many times closer.
constexpr double kNamed = 4;
/// No more tolerance than this is learnt from the observations.
constexpr double kMostTolerance = 0.02;
/// The share of the tolerance that even one node may use up.
constexpr double kNoise = 0.05;
/// Of the observations that a sketch cannot tell from a tensor, so many are loaded.
constexpr std::size_t kMostLoaded = 6;
/// A shape has no more elements than this.
constexpr std::int64_t kLargestShape = 8;

class Walk {
 public:
  Walk(const Structure& structure, const Values& inputs, const Oracle& oracle, const Observations& observed,
       const PairingPriors& priors)
      : structure_(structure),
        graph_(structure.graph),
        observed_(observed),
        priors_(priors),
        replay_(graph_, oracle, inputs),
        lookahead_(structure, replay_, observed, priors),
        fits_(observed.size()) {
    matches_.placed.resize(observed.size());
    for (const auto& [edge, observation] : priors.inputs) {
      lookahead_.claim(edge, {observation});
      matches_.placed[observation] = fits_[observation] = 1;
    }
  }

  Matches run() {
    for (NodeId id = 0; id < std::ssize(graph_.nodes) && !priors_.is_stopped(); ++id) {
      if (graph_.is_constant(id)) continue;
      replay_.advance(id);
      for (const ValueId output : graph_.nodes[id].outputs) {
        if (output != kAbsent) place(output);
      }
    }
    return std::move(matches_);
  }

 private:
  enum class Fit { Same, Differs };

  void place(ValueId edge) {
    const Value own = replay_.value(edge);
    const std::vector<Similarity> likes = observed_.compare(own);
    const std::optional<Similarity> hint = lookahead_.hint(edge, likes);
    if (hint && !priors_.results.empty() && std::ranges::count(graph_.outputs, edge) > 0)
      return place_result(edge, own, likes, *hint);
    if (const auto match = match_among(edge, own, likes, hint)) {
      if (const auto wrong = lookahead_.repair_duplicate(edge, own, *match, likes))
        return pair(edge, *wrong, Fit::Differs);
      return lookahead_.is_wrongly_transposed(edge, own, *match) ? pair(edge, {match->observation}, Fit::Differs)
                                                                 : pair(edge, *match, Fit::Same);
    }
    if (!hint && !may_differ(edge, own)) return;
    if (own && !own.is_tensor()) return hint ? pair(edge, *hint, Fit::Same) : void();

    const LookaheadResult& ahead = lookahead_.unchanged(edge, own);
    const bool name_holds = hint && fits_[hint->observation] == 0 && !ahead.has_match(hint->observation);
    const auto nearest = std::ranges::find_if(likes, [&](const Similarity& like) {
      return !lookahead_.is_claimed(like.observation) && like.dissimilarity < kNear && !ahead.is_nearer_to(like) &&
             lookahead_.suits(like.observation, own);
    });
    // A node that was folded in leaves the name on what is now a later tensor.
    if (name_holds && !ahead.closes() && !lookahead_.repair(edge, likes) &&
        lookahead_.next_repair(edge) == hint->observation)
      return;
    if (name_holds && nearest != likes.end() && nearest->observation == hint->observation)
      return ahead.closes() ? note(edge, *hint) : pair_unproven(edge, *hint);
    if (ahead.closes()) {
      // A fault may fade to almost nothing before the next match.
      if (nearest != likes.end() && ahead.separation > kNoise * lookahead_.tolerance &&
          lookahead_.with(edge, *nearest, ahead.end).separation * kClearly < ahead.separation)
        return pair(edge, *nearest, Fit::Differs);
      if (nearest == likes.end() && ahead.separation > kNamed * kNoise * lookahead_.tolerance) {
        const ValueId end = ahead.end;
        const double before = ahead.separation;
        const auto repaired = lookahead_.repair(edge, likes);
        if (repaired && lookahead_.with(edge, *repaired, end).separation * kNamed < before)
          return pair(edge, *repaired, Fit::Differs);
      }
      return name_holds ? note(edge, *hint) : void();
    }
    if (const auto proven = lookahead_.repair(edge, likes); proven && !is_out_of_turn(edge, own, *proven))
      return pair(edge, *proven, Fit::Differs);
    const bool is_due = nearest != likes.end() && lookahead_.lies_on_the_way(edge, nearest->observation);
    const bool outweighed = is_due && hint && nearest->dissimilarity * kNamed < hint->dissimilarity;
    if (hint && !outweighed && !ahead.has_match(hint->observation) && (name_holds || !lookahead_.next_repair(edge)))
      return pair(edge, *hint, Fit::Differs);
    if (is_due) pair_unproven(edge, *nearest);
  }

  /// Broadcasting or a transposition lets a tensor of another shape fit by chance. It does if it, or an earlier one,
  /// repairs a later edge.
  bool is_out_of_turn(ValueId edge, const Value& own, const Similarity& like) {
    return observed_.has_flow() && own && observed_[like.observation].shape != own.tensor().shape() &&
           lookahead_.next_repair(edge).value_or(like.observation + 1) <= like.observation;
  }

  /// Weights may be stored in any form, and sizes are not observed.
  bool may_differ(ValueId edge, const Value& own) const {
    const Structure::Role role = structure_.role(graph_.edges[edge].producer);
    const bool is_shape =
        own.is_tensor() && !is_real(own.dtype()) && own.tensor().rank() <= 1 && own.tensor().size() <= kLargestShape;
    return role == Structure::Role::Varying || (role == Structure::Role::ShapeDerived && own && !is_shape);
  }

  void place_result(ValueId edge, const Value& own, std::vector<Similarity> likes, const Similarity& hint) {
    std::erase_if(likes,
                  [&](const Similarity& like) { return std::ranges::count(priors_.results, like.observation) == 0; });
    if (const auto match = match_among(edge, own, likes, hint)) return pair(edge, *match, Fit::Same);
    const bool in_order = priors_.results.size() <= graph_.outputs.size();
    const bool nearer =
        !likes.empty() && likes[0].dissimilarity < kNear && likes[0].dissimilarity * kNamed < hint.dissimilarity;
    pair(edge, nearer || (!in_order && !likes.empty()) ? likes[0] : hint, Fit::Differs);
  }

  /// The observation that holds the tensor's own elements.
  std::optional<Similarity> match_among(ValueId edge, const Value& own, std::vector<Similarity> likes,
                                        const std::optional<Similarity>& hint) {
    std::erase_if(likes, [&](const Similarity& like) { return like.separation > lookahead_.tolerance; });
    const auto is_named = [&](const Similarity& like) { return hint && like.observation == hint->observation; };
    std::ranges::stable_sort(likes, {}, [&](const Similarity& like) {
      return std::pair(!is_named(like), lookahead_.is_claimed(like.observation));
    });
    likes.resize(std::min(likes.size(), kMostLoaded));
    for (Similarity& like : likes) like.separation = separation(own, observed_.load(like));
    // A duplicate of a paired tensor, or values that could be anything's, must be equal to count.
    std::erase_if(likes, [&](const Similarity& like) {
      return like.separation > 0 &&
             (lookahead_.is_claimed(like.observation) ? !is_named(like) || like.separation > lookahead_.tolerance
                                                      : !is_named(like) && !observed_[like.observation].distinctive);
    });
    const auto best = std::ranges::min_element(
        likes, {}, [&](const Similarity& like) { return like.separation / (is_named(like) ? kNamed : 1); });
    if (best == likes.end() || belongs_later(edge, own, *best, is_named(*best) ? kNamed : kClearly))
      return std::nullopt;
    for (const Similarity& like : likes) {
      if (like.separation == best->separation) matches_.placed[like.observation] = 1;
    }
    return *best;
  }

  /// Whether one of the next few tensors, which hardly differs from this one, fits the observation clearly better.
  bool belongs_later(ValueId edge, const Value& own, const Similarity& like, double margin) {
    constexpr int kFew = 3;
    if (like.separation == 0 || std::ranges::count(graph_.outputs, edge) > 0) return false;
    const Value observed = observed_.load(like);
    bool better = false;
    int seen = 0;
    const auto visit = [&](ValueId, const Value& later) {
      better = separation(later, observed) * margin < like.separation;
      return !better && ++seen < kFew;
    };
    replay_.explore(edge, own, visit,
                    [](const Node& node) { return !node.op.traits().product && node.bodies.empty(); });
    return better;
  }

  /// Where such pairs keep coming and are close, the observations are just less precise than was thought.
  void pair_unproven(ValueId edge, const Similarity& like) {
    if (like.separation < kMostTolerance && ++close_misses_ > 1)
      lookahead_.tolerance = std::max(lookahead_.tolerance, std::min(kNamed * like.separation, kMostTolerance));
    pair(edge, like, Fit::Differs);
  }

  void note(ValueId edge, const Similarity& like) {
    matches_.pairs[edge] = like;
    matches_.types[edge] = replay_.value(edge).dtype();
    matches_.placed[like.observation] = 1;
  }

  /// Later nodes go on from the observed value, so that neither rounding nor a fault hides their matches.
  void pair(ValueId edge, const Similarity& like, Fit fit) {
    note(edge, like);
    lookahead_.claim(edge, like);
    if (fit == Fit::Same && observed_[like.observation].distinctive) fits_[like.observation] = 1;
    if (fit == Fit::Same && like.separation == 0) return;
    const Value own = replay_.value(edge);
    const Value observed = lookahead_.load(edge, like);
    const bool usable = !own || (own.is_tensor() && observed.is_tensor() && own.dtype() == observed.dtype() &&
                                 (priors_.shapes_may_differ || own.tensor().shape() == observed.tensor().shape()));
    if (observed && usable) replay_.replace(edge, observed);
    if (fit == Fit::Differs) lookahead_.forget();
  }

  const Structure& structure_;
  const Graph& graph_;
  const Observations& observed_;
  const PairingPriors& priors_;
  Replay replay_;
  Lookahead lookahead_;
  Matches matches_;
  /// By observation: it holds the very elements of a tensor that was passed.
  std::vector<char> fits_;
  int close_misses_ = 0;
};

}  // namespace

double rounding_tolerance(int precision) {
  // Sums in float32 err by some tens of its units. Narrower types accumulate in float32 too, and only round results.
  constexpr double kOfFloat32 = 2e-5;
  return std::max(kOfFloat32, std::ldexp(8.0, -precision));
}

double rounding_tolerance_in(const Graph& graph, const Arithmetic& arithmetic) {
  int precision = precision_of(arithmetic.bf16                                                  ? DType::BFloat16
                               : arithmetic.f16 || arithmetic.tf32 || arithmetic.f16_accumulate ? DType::Float16
                                                                                                : DType::Float32);
  for (const Edge& edge : graph.edges) {
    if (is_half(edge.type.dtype)) precision = std::min(precision, precision_of(edge.type.dtype));
  }
  // A few values on a rounding tie each move by a whole step.
  const bool quantises = std::ranges::any_of(graph.nodes, [](const Node& node) { return node.op.traits().quantize; });
  return rounding_tolerance(quantises ? std::min(precision, precision_of(DType::Float16)) : precision);
}

Matches pair_by_value(const Structure& structure, const Values& inputs, const Oracle& oracle,
                      const Observations& observed, const PairingPriors& priors) {
  return Walk(structure, inputs, oracle, observed, priors).run();
}

double fit_of_inputs(const Structure& structure, const Values& inputs, const Oracle& oracle,
                     const Observations& observed, const std::vector<int>& ignored) {
  constexpr std::size_t kEnough = 8;
  constexpr double kLeast = 1e-6;
  const Graph& graph = structure.graph;
  const int horizon = Lookahead::horizon_of(graph, observed);
  Replay replay(graph, oracle, inputs);
  std::map<int, double> nearest;
  for (int id = 0, seen = 0; id < std::ssize(graph.nodes) && seen < horizon && nearest.size() < kEnough; ++id) {
    if (graph.is_constant(id)) continue;
    replay.advance(id);
    if (structure.role(id) != Structure::Role::Varying) continue;
    ++seen;
    for (const ValueId output : graph.nodes[id].outputs) {
      for (const Similarity& like : observed.compare(output == kAbsent ? Value() : replay.value(output))) {
        if (like.dissimilarity >= kNear || !observed[like.observation].distinctive) continue;
        if (std::ranges::count(ignored, like.observation) > 0) continue;
        double& least = nearest.try_emplace(like.observation, kNear).first->second;
        least = std::min(least, std::max(like.dissimilarity, kLeast));
        break;
      }
    }
  }
  double fit = 0;
  for (const auto& [observation, dissimilarity] : nearest) fit -= std::log(dissimilarity);
  return fit;
}

}  // namespace nodediff
