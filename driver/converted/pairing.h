#pragma once

#include <map>
#include <set>
#include <vector>

#include "nodediff/graph.h"

namespace nodediff::converted {

/// What each of two models does to get one paired tensor from the paired tensors before it.
struct Stretch {
  Window original;
  Window converted;
};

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
  /// Whether a node of the original makes its value from constants alone.
  bool is_constant_only(NodeId original) const;

  /// Pairs in `skipped` are passed through, as if they had been dropped.
  Stretch stretch_to(ValueId pair, const std::set<ValueId>& skipped = {}) const;
  /// For a tensor that kept its name but not its meaning.
  void drop(ValueId pair);

 private:
  void add(ValueId converted, ValueId original);
  void pair_inputs();
  void pair_outputs();

  const Graph& original_;
  const Graph& converted_;
  /// Per edge of the original: whether it depends on an input.
  std::vector<bool> varies_;
  std::map<ValueId, ValueId> originals_;
  std::multiset<ValueId> paired_originals_;
};

}  // namespace nodediff::converted
