#include "engine/search/twins.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/search/prospect.h"

namespace nodediff {
namespace {

/// Under this unlikeness, an observation may be a wrong value of a tensor though nothing after it says so.
constexpr double kNear = 0.6;
/// One fit is clearly better than another that is so many times further off.
constexpr double kClearly = 2;
/// A name outweighs a fit that is this many times closer.
constexpr double kNamed = 4;
/// No more drift than this is learnt from the observations.
constexpr double kMostDrift = 0.02;
/// The share of the drift that even one node may cause.
constexpr double kNoise = 0.05;
/// Of the observations that a sketch cannot tell from a tensor, so many are loaded.
constexpr std::size_t kMostLoaded = 6;
/// A shape has no more elements than this.
constexpr std::int64_t kLargestShape = 8;

class Walk {
 public:
  Walk(const Structure& structure, const Values& inputs, const Oracle& oracle, const Catalogue& catalogue,
       const Clues& clues)
      : structure_(structure),
        graph_(structure.graph),
        catalogue_(catalogue),
        clues_(clues),
        trail_(graph_, oracle, inputs),
        prospect_(structure, trail_, catalogue, clues),
        fits_(catalogue.size()) {
    twins_.placed.resize(catalogue.size());
    for (const auto& [edge, observation] : clues.inputs) {
      prospect_.claim(edge, {observation});
      twins_.placed[observation] = fits_[observation] = 1;
    }
  }

  Twins run() {
    for (NodeId id = 0; id < std::ssize(graph_.nodes) && !clues_.is_stopped(); ++id) {
      if (graph_.is_constant(id)) continue;
      trail_.advance(id);
      for (const ValueId output : graph_.nodes[id].outputs) {
        if (output != kAbsent) place(output);
      }
    }
    return std::move(twins_);
  }

 private:
  enum class Fit { Same, Differs };

  void place(ValueId edge) {
    const Value own = trail_.value(edge);
    const std::vector<Likeness> likes = catalogue_.compare(own);
    const std::optional<Likeness> hint = prospect_.hint(edge, likes);
    if (hint && !clues_.results.empty() && std::ranges::count(graph_.outputs, edge) > 0)
      return place_result(edge, own, likes, *hint);
    if (const auto twin = twin_among(edge, own, likes, hint)) {
      if (const auto wrong = prospect_.instead_of_echo(edge, own, *twin, likes))
        return pair(edge, *wrong, Fit::Differs);
      return prospect_.is_wrongly_transposed(edge, own, *twin) ? pair(edge, {twin->observation}, Fit::Differs)
                                                               : pair(edge, *twin, Fit::Same);
    }
    if (!hint && !may_differ(edge, own)) return;
    if (own && !own.is_tensor()) return hint ? pair(edge, *hint, Fit::Same) : void();

    const Outlook& outlook = prospect_.unchanged(edge, own);
    const bool name_holds = hint && fits_[hint->observation] == 0 && !outlook.has_twin(hint->observation);
    const auto nearest = std::ranges::find_if(likes, [&](const Likeness& like) {
      return !prospect_.is_claimed(like.observation) && like.unlikeness < kNear && !outlook.is_nearer_to(like) &&
             prospect_.suits(like.observation, own);
    });
    // A node that was folded in leaves the name on what is now a later tensor.
    if (name_holds && !outlook.closes() && !prospect_.mend(edge, likes) &&
        prospect_.next_mend(edge) == hint->observation)
      return;
    if (name_holds && nearest != likes.end() && nearest->observation == hint->observation)
      return outlook.closes() ? note(edge, *hint) : pair_unproven(edge, *hint);
    if (outlook.closes()) {
      // A fault may fade to almost nothing before the next twin.
      if (nearest != likes.end() && outlook.separation > kNoise * prospect_.drift &&
          prospect_.with(edge, *nearest, outlook.end).separation * kClearly < outlook.separation)
        return pair(edge, *nearest, Fit::Differs);
      if (nearest == likes.end() && outlook.separation > kNamed * kNoise * prospect_.drift) {
        const ValueId end = outlook.end;
        const double before = outlook.separation;
        const auto mended = prospect_.mend(edge, likes);
        if (mended && prospect_.with(edge, *mended, end).separation * kNamed < before)
          return pair(edge, *mended, Fit::Differs);
      }
      return name_holds ? note(edge, *hint) : void();
    }
    if (const auto proven = prospect_.mend(edge, likes); proven && !is_out_of_turn(edge, own, *proven))
      return pair(edge, *proven, Fit::Differs);
    const bool is_due = nearest != likes.end() && prospect_.lies_on_the_way(edge, nearest->observation);
    const bool outweighed = is_due && hint && nearest->unlikeness * kNamed < hint->unlikeness;
    if (hint && !outweighed && !outlook.has_twin(hint->observation) && (name_holds || !prospect_.next_mend(edge)))
      return pair(edge, *hint, Fit::Differs);
    if (is_due) pair_unproven(edge, *nearest);
  }

  /// Broadcasting or a transposition lets a tensor of another shape fit by chance. It does if it, or an earlier one,
  /// mends a later edge.
  bool is_out_of_turn(ValueId edge, const Value& own, const Likeness& like) {
    return catalogue_.has_flow() && own && catalogue_[like.observation].shape != own.tensor().shape() &&
           prospect_.next_mend(edge).value_or(like.observation + 1) <= like.observation;
  }

  /// Weights may be stored in any form, and sizes are not observed.
  bool may_differ(ValueId edge, const Value& own) const {
    const Structure::Role role = structure_.role(graph_.edges[edge].producer);
    const bool is_shape =
        own.is_tensor() && !is_real(own.dtype()) && own.tensor().rank() <= 1 && own.tensor().size() <= kLargestShape;
    return role == Structure::Role::Varying || (role == Structure::Role::ShapeDerived && own && !is_shape);
  }

  void place_result(ValueId edge, const Value& own, std::vector<Likeness> likes, const Likeness& hint) {
    std::erase_if(likes,
                  [&](const Likeness& like) { return std::ranges::count(clues_.results, like.observation) == 0; });
    if (const auto twin = twin_among(edge, own, likes, hint)) return pair(edge, *twin, Fit::Same);
    const bool in_order = clues_.results.size() <= graph_.outputs.size();
    const bool nearer = !likes.empty() && likes[0].unlikeness < kNear && likes[0].unlikeness * kNamed < hint.unlikeness;
    pair(edge, nearer || (!in_order && !likes.empty()) ? likes[0] : hint, Fit::Differs);
  }

  /// The observation that holds the tensor's own elements.
  std::optional<Likeness> twin_among(ValueId edge, const Value& own, std::vector<Likeness> likes,
                                     const std::optional<Likeness>& hint) {
    std::erase_if(likes, [&](const Likeness& like) { return like.separation > prospect_.drift; });
    const auto is_named = [&](const Likeness& like) { return hint && like.observation == hint->observation; };
    std::ranges::stable_sort(likes, {}, [&](const Likeness& like) {
      return std::pair(!is_named(like), prospect_.is_claimed(like.observation));
    });
    likes.resize(std::min(likes.size(), kMostLoaded));
    for (Likeness& like : likes) like.separation = separation(own, catalogue_.load(like));
    // An echo of a paired tensor, or values that could be anything's, must be equal to count.
    std::erase_if(likes, [&](const Likeness& like) {
      return like.separation > 0 &&
             (prospect_.is_claimed(like.observation) ? !is_named(like) || like.separation > prospect_.drift
                                                     : !is_named(like) && !catalogue_[like.observation].telling);
    });
    const auto best = std::ranges::min_element(
        likes, {}, [&](const Likeness& like) { return like.separation / (is_named(like) ? kNamed : 1); });
    if (best == likes.end() || belongs_later(edge, own, *best, is_named(*best) ? kNamed : kClearly))
      return std::nullopt;
    for (const Likeness& like : likes) {
      if (like.separation == best->separation) twins_.placed[like.observation] = 1;
    }
    return *best;
  }

  /// Whether one of the next few tensors, which hardly differs from this one, fits the observation clearly better.
  bool belongs_later(ValueId edge, const Value& own, const Likeness& like, double margin) {
    constexpr int kFew = 3;
    if (like.separation == 0 || std::ranges::count(graph_.outputs, edge) > 0) return false;
    const Value observed = catalogue_.load(like);
    bool better = false;
    int seen = 0;
    const auto visit = [&](ValueId, const Value& later) {
      better = separation(later, observed) * margin < like.separation;
      return !better && ++seen < kFew;
    };
    trail_.explore(edge, own, visit, [](const Node& node) { return !node.op.traits().product && node.bodies.empty(); });
    return better;
  }

  /// Where such pairs keep coming and are close, the observations are just less precise than was thought.
  void pair_unproven(ValueId edge, const Likeness& like) {
    if (like.separation < kMostDrift && ++close_misses_ > 1)
      prospect_.drift = std::max(prospect_.drift, std::min(kNamed * like.separation, kMostDrift));
    pair(edge, like, Fit::Differs);
  }

  void note(ValueId edge, const Likeness& like) {
    twins_.pairs[edge] = like;
    twins_.types[edge] = trail_.value(edge).dtype();
    twins_.placed[like.observation] = 1;
  }

  /// Later nodes go on from the observed value, so that neither rounding nor a fault hides their twins.
  void pair(ValueId edge, const Likeness& like, Fit fit) {
    note(edge, like);
    prospect_.claim(edge, like);
    if (fit == Fit::Same && catalogue_[like.observation].telling) fits_[like.observation] = 1;
    if (fit == Fit::Same && like.separation == 0) return;
    const Value own = trail_.value(edge);
    const Value observed = prospect_.load(edge, like);
    const bool usable = !own || (own.is_tensor() && observed.is_tensor() && own.dtype() == observed.dtype() &&
                                 (clues_.shapes_may_differ || own.tensor().shape() == observed.tensor().shape()));
    if (observed && usable) trail_.replace(edge, observed);
    if (fit == Fit::Differs) prospect_.forget();
  }

  const Structure& structure_;
  const Graph& graph_;
  const Catalogue& catalogue_;
  const Clues& clues_;
  Trail trail_;
  Prospect prospect_;
  Twins twins_;
  /// By observation: it holds the very elements of a tensor that was passed.
  std::vector<char> fits_;
  int close_misses_ = 0;
};

}  // namespace

double drift_of(int precision) {
  // Sums in float32 err by some tens of its units. Narrower types accumulate in float32 too, and only round results.
  constexpr double kOfFloat32 = 2e-5;
  return std::max(kOfFloat32, std::ldexp(8.0, -precision));
}

double drift_in(const Graph& graph, const Arithmetic& arithmetic) {
  int precision = precision_of(arithmetic.bf16                                                  ? DType::BFloat16
                               : arithmetic.f16 || arithmetic.tf32 || arithmetic.f16_accumulate ? DType::Float16
                                                                                                : DType::Float32);
  for (const Edge& edge : graph.edges) {
    if (is_half(edge.type.dtype)) precision = std::min(precision, precision_of(edge.type.dtype));
  }
  // A few values on a rounding tie each move by a whole step.
  const bool quantises = std::ranges::any_of(graph.nodes, [](const Node& node) { return node.op.traits().quantize; });
  return drift_of(quantises ? std::min(precision, precision_of(DType::Float16)) : precision);
}

Twins pair_by_value(const Structure& structure, const Values& inputs, const Oracle& oracle, const Catalogue& catalogue,
                    const Clues& clues) {
  return Walk(structure, inputs, oracle, catalogue, clues).run();
}

double fit_of_inputs(const Structure& structure, const Values& inputs, const Oracle& oracle, const Catalogue& catalogue,
                     const std::vector<int>& ignored) {
  constexpr std::size_t kEnough = 8;
  constexpr double kLeast = 1e-6;
  const Graph& graph = structure.graph;
  const int horizon = Prospect::horizon_of(graph, catalogue);
  Trail trail(graph, oracle, inputs);
  std::map<int, double> nearest;
  for (int id = 0, seen = 0; id < std::ssize(graph.nodes) && seen < horizon && nearest.size() < kEnough; ++id) {
    if (graph.is_constant(id)) continue;
    trail.advance(id);
    if (structure.role(id) != Structure::Role::Varying) continue;
    ++seen;
    for (const ValueId output : graph.nodes[id].outputs) {
      for (const Likeness& like : catalogue.compare(output == kAbsent ? Value() : trail.value(output))) {
        if (like.unlikeness >= kNear || !catalogue[like.observation].telling) continue;
        if (std::ranges::count(ignored, like.observation) > 0) continue;
        double& least = nearest.try_emplace(like.observation, kNear).first->second;
        least = std::min(least, std::max(like.unlikeness, kLeast));
        break;
      }
    }
  }
  double fit = 0;
  for (const auto& [observation, unlikeness] : nearest) fit -= std::log(unlikeness);
  return fit;
}

}  // namespace nodediff
