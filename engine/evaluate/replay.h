#pragma once

#include "engine/evaluate/walk.h"

namespace nodediff {

/// A run of the reference, node by node, in which values can be replaced and their consequences looked at. Where the
/// reference fails, values are absent. It holds only those that later nodes read.
class Replay {
 public:
  Replay(const Graph& graph, const Oracle& oracle, const Values& inputs);

  /// Evaluates the next node.
  void advance(NodeId node);
  /// Of an output of that node, or of a later one.
  Value value(ValueId edge);
  void replace(ValueId edge, Value value) { values_[edge] = std::move(value); }
  /// For when a value was replaced by more than its rounding.
  void forget_ahead() { ahead_.clear(); }

  /// Shows `visit`, in order and until it gives false, what is made from the elements of `edge` if that holds `value`.
  /// The way ends at nodes that `enters` refuses.
  void explore(ValueId edge, const Value& value, const std::function<bool(ValueId, const Value&)>& visit,
               const std::function<bool(const Node&)>& enters = {});

  const Oracle& oracle() const { return oracle_; }
  /// The bytes that nodes have read and written so far.
  std::size_t work() const { return work_; }

 private:
  Values evaluate(const Node& node, const Values& operands);

  const Graph& graph_;
  const Oracle& oracle_;
  NodeId cursor_ = kAbsent;
  Values values_;
  Edges ahead_;
  std::size_t work_ = 0;
};

/// What a window gives at its first output from these values of its edges; absent where the reference fails.
Value outcome_of(const Window& window, const Oracle& oracle, const Edges& given);

}  // namespace nodediff
