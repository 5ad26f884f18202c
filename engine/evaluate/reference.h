#pragma once

#include <list>
#include <mutex>
#include <span>
#include <unordered_map>

#include "engine/evaluate/oracle.h"

namespace nodediff {

/// The right value of every edge, held within a byte budget. What was let go is computed again from what was not.
/// Thread-safe.
class Reference {
 public:
  Reference(const Graph& graph, const Oracle& source) : oracle(source), graph_(graph) {}

  /// Holds a value for good: an input, or one that cannot be computed.
  void pin(ValueId edge, const Value& value);
  /// The same for each of these that is not absent.
  void pin(std::span<const ValueId> edges, std::span<const Value> values);
  /// Notes a value's type and size, and holds it if it is `wanted` later and there is room.
  void offer(ValueId edge, const Value& value, bool wanted);
  /// Half of the room is kept for these edges, so that computing a value again need not start from the inputs. Call
  /// it first.
  void set_checkpoints(std::vector<bool> edges);
  /// Other values that are offered leave some room for these, which may come late and are sure to be asked for.
  void reserve_for(std::vector<bool> edges) { due_ = std::move(edges); }
  /// Lets go of all that is not pinned.
  void clear();
  /// Makes room for several times as much, for bisection.
  void widen();

  /// An absent edge gives an absent value. Throws Unsupported or Error where the oracle fails.
  Values get(std::span<const ValueId> edges);
  Value get(ValueId edge) { return get({&edge, 1})[0]; }
  /// Whether `get` would need to compute nothing.
  bool holds(ValueId edge) { return edge == kAbsent || find(edge); }
  /// Undefined for an edge that is absent, or was never computed.
  DType dtype(ValueId edge);

  /// Of an edge that was offered or pinned: its type and shape, and its elements if they are few and do not vary.
  std::uint64_t fingerprint(ValueId edge, bool is_fixed);

  const Oracle& oracle;

 private:
  /// A tensor that was let go, which a window in progress may still hold.
  struct Released {
    Shape shape;
    Shape strides;
    std::int64_t offset = 0;
    std::weak_ptr<const Storage> storage;
  };

  struct Entry {
    Value value;
    DType dtype = DType::Undefined;
    bool pinned = false;
    std::list<ValueId>::iterator use;
    Released released;
  };

  /// Values that may be let go, the next to go first.
  struct EvictionList {
    std::list<ValueId> uses;
    std::size_t bytes = 0;
  };

  EvictionList& eviction_list_of(ValueId edge) {
    return !checkpoints_.empty() && checkpoints_[edge] ? checkpoints_held_ : others_held_;
  }
  std::size_t held() const { return checkpoints_held_.bytes + others_held_.bytes; }
  void let_go(ValueId edge);
  void evict(std::list<ValueId>& uses, std::size_t room);
  std::size_t budget() const;
  Value find(ValueId edge);
  void hold(ValueId edge, const Value& value);
  Values compute(std::span<const ValueId> edges, const Values& known);

  const Graph& graph_;
  std::mutex mutex_;
  std::mutex computing_;
  std::unordered_map<ValueId, Entry> entries_;
  std::unordered_map<ValueId, std::uint64_t> forms_;
  std::vector<bool> checkpoints_;
  std::vector<bool> due_;
  EvictionList checkpoints_held_;
  EvictionList others_held_;
  std::size_t largest_ = 0;
  std::size_t weights_ = 0;
  /// In bytes: all of the graph's values, and those that were computed again.
  std::size_t offered_ = 0;
  std::size_t computed_ = 0;
  std::size_t breadth_ = 1;
};

/// One value per input of a node, taken from `find`.
template <class Find>
Values operands_of(const Node& node, const Find& find) {
  Values operands;
  operands.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) operands.push_back(input == kAbsent ? Value() : find(input));
  return operands;
}

}  // namespace nodediff
