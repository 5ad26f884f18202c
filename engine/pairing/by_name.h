#pragma once

#include <map>
#include <set>
#include <vector>

#include "engine/analysis/windows.h"

namespace nodediff {

/// The tensors of a converted model that should hold what the original's do. A pair goes by its converted edge.
class Pairing {
 public:
  /// Throws Error for an input that has no counterpart, and if no output has one.
  Pairing(const Graph& original, const Graph& converted);

  ValueId original_of(ValueId pair) const { return originals_.at(pair); }
  bool contains(ValueId pair) const { return originals_.contains(pair); }
  /// Those that a node makes, in the converted model's order.
  std::vector<ValueId> results() const;
  bool is_output(ValueId pair) const;

  /// What each graph does to get a pair from the pairs before it. Those `skipped` are passed through.
  Subgraph stretch_to(ValueId pair, const std::set<ValueId>& skipped = {}) const {
    return stretches_to({pair}, skipped);
  }
  /// All the stretches that end at these sorted nodes of the original and hold no bypassed one, run together.
  Subgraph join(const Structure& original, const Members& members, const std::vector<char>& bypassed) const;
  /// For a tensor that kept its name but not its meaning.
  void drop(ValueId pair);
  /// Does nothing to an edge that is paired already.
  void add(ValueId converted, ValueId original);

 private:
  Subgraph stretches_to(const std::vector<ValueId>& pairs, const std::set<ValueId>& skipped) const;
  void pair_inputs();
  void pair_outputs();

  const Graph& original_;
  const Graph& converted_;
  std::map<ValueId, ValueId> originals_;
  std::multiset<ValueId> paired_originals_;
};

}  // namespace nodediff
