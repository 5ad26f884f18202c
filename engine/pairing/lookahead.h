#pragma once

#include <set>

#include "engine/evaluate/replay.h"
#include "engine/pairing/by_value.h"

namespace nodediff {

/// What follows from one value of an edge.
struct LookaheadResult {
  /// The last edge after it that had a match, and how far they were apart.
  ValueId end = kAbsent;
  double separation = 2;
  std::set<int> matches;
  /// Weights lie between it and a match. Without them, the same nodes make a match of any layer's value.
  bool proven = false;
  /// By observation, the least dissimilarity of the edges that were seen.
  std::map<int, double> nearest;

  bool closes() const { return end != kAbsent; }
  bool has_match(int observation) const { return matches.contains(observation); }
  bool is_nearer_to(const Similarity& like) const {
    return nearest.contains(like.observation) && nearest.at(like.observation) < like.dissimilarity;
  }
};

/// The looking ahead of pairing by value. A tensor without a match is only a gap if one after it has a match again. If
/// none has, the observation that brings the matches back, when it is put in the tensor's place, is its wrong value.
class Lookahead {
 public:
  Lookahead(const Structure& structure, Replay& replay, const Observations& observed, const PairingPriors& priors);

  /// How many nodes may lie between matches.
  static int horizon_of(const Graph& graph, const Observations& observed);

  void claim(ValueId edge, const Similarity& like);
  bool is_claimed(int observation) const { return claimed_[observation] != 0; }
  /// For when a value was replaced by more than its rounding.
  void forget();

  std::optional<Similarity> hint(ValueId edge, const std::vector<Similarity>& likes) const;
  /// Whether the observation is of a kind that could stand for the value.
  bool suits(int observation, const Value& own) const;
  Value load(ValueId edge, const Similarity& like);

  /// As far as the first match.
  const LookaheadResult& unchanged(ValueId edge, const Value& own);
  /// With the observation in the edge's place, as far as `end`.
  LookaheadResult with(ValueId edge, const Similarity& like, ValueId end);
  /// The observation that brings the matches back.
  std::optional<Similarity> repair(ValueId edge, const std::vector<Similarity>& likes);
  /// The same, for an edge whose match is only the observation of an earlier one.
  std::optional<Similarity> repair_duplicate(ValueId edge, const Value& own, const Similarity& match,
                                             const std::vector<Similarity>& likes);
  /// The same for the first edge after it that can be repaired.
  std::optional<int> next_repair(ValueId edge);
  /// For a match that has the tensor's own shape and another order: whether later nodes read it as it was stored.
  bool is_wrongly_transposed(ValueId edge, const Value& own, const Similarity& match);
  /// Whether the observation can have been made between the last matches and the next edge that can be repaired.
  bool lies_on_the_way(ValueId edge, int observation);

  double tolerance;

 private:
  enum class Until { FirstMatch, Proof, End };
  LookaheadResult look(ValueId edge, const Value& value, int fed, Until until, ValueId end = kAbsent);
  /// The observations of the nearest paired edges before it.
  std::vector<int> origins_of(ValueId edge) const;
  /// The unclaimed observations that follow those, or lead to this one, nearest first.
  std::vector<int> unclaimed_after(const std::vector<int>& origins) const;
  bool leads_to(int observation, int later) const;
  /// From `likes`, or compared now if it is too unlike to be among them. Nothing if it has another size.
  std::optional<Similarity> similarity_of(int observation, ValueId edge, const std::vector<Similarity>& likes) const;
  std::vector<Similarity> candidates(ValueId edge, const std::vector<Similarity>& likes);
  bool is_absorbed(ValueId edge, const Value& fed);
  /// With its observation.
  std::optional<std::pair<ValueId, int>> next_repaired(ValueId edge);
  /// Whether the edge gets that result if the observation stands for one of the last matches, and so lies before them
  /// all.
  bool is_source_of(int observation, ValueId edge, int result) const;
  /// Also while so many edges in a row could not be repaired that the observations seem to be of something else.
  bool is_spent() const {
    return replay_.work() > affordable_ || std::ssize(unrepaired_) > horizon_ + 1 || priors_.is_stopped();
  }

  const Structure& structure_;
  const Graph& graph_;
  Replay& replay_;
  const Observations& observed_;
  const PairingPriors& priors_;
  int horizon_;
  std::size_t affordable_ = 0;
  /// Since the last pair.
  std::set<ValueId> unrepaired_;
  std::vector<char> claimed_;
  std::map<ValueId, int> paired_;
  /// The order of axes in which a tensor of each rank was last stored.
  std::map<std::size_t, std::vector<int>> axis_orders_;
  /// By edge: what was seen from it, or from one before it on the same way.
  std::map<ValueId, std::shared_ptr<const LookaheadResult>> results_;
  std::map<ValueId, std::optional<Similarity>> repairs_;
};

}  // namespace nodediff
