#include "engine/evaluate/reference.h"

#include <algorithm>
#include <set>

#include "engine/platform/memory.h"
#include "engine/support/parallel.h"
#include "engine/support/random.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr std::size_t kLeastBudget = std::size_t{32} << 20U;
/// Optimisers match on shapes, axes, exponents and factors.
constexpr std::int64_t kFewElements = 8;

std::uint64_t form_of(const Value& value) {
  std::uint64_t hash = mix(static_cast<int>(value.kind()), static_cast<int>(value.dtype()));
  for (const std::int64_t extent : value.is_tensor() ? value.tensor().shape() : Shape()) hash = mix(hash, extent);
  return hash;
}

}  // namespace

std::size_t Reference::budget() const {
  // It follows the widest tensor and the windows in progress, and not the depth of the graph.
  const std::size_t tensors = 8 + 4 * static_cast<std::size_t>(thread_count());
  return std::min(breadth_ * std::max(kLeastBudget, tensors * largest_), memory_limit() / 4);
}

void Reference::let_go(ValueId edge) {
  Entry& entry = entries_[edge];
  Shelf& shelf = shelf_of(edge);
  shelf.bytes -= entry.value.byte_size();
  shelf.uses.erase(entry.use);
  entry.value = {};
}

void Reference::pin(ValueId edge, const Value& value) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_[edge];
  if (entry.value && !entry.pinned) let_go(edge);
  entry = {value.dense(), value.dtype(), true, {}};
}

void Reference::pin(std::span<const ValueId> edges, std::span<const Value> values) {
  for (std::size_t i = 0; i < edges.size(); ++i) {
    if (edges[i] != kAbsent && values[i] && !graph_.edges[edges[i]].constant) pin(edges[i], values[i]);
  }
}

void Reference::offer(ValueId edge, const Value& value, bool wanted) {
  const std::scoped_lock lock(mutex_);
  entries_[edge].dtype = value.dtype();
  forms_[edge] = form_of(value);
  if (wanted) largest_ = std::max(largest_, value.byte_size());
  if (wanted && held() + value.byte_size() <= budget()) hold(edge, value);
}

std::uint64_t Reference::fingerprint(ValueId edge, bool is_fixed) {
  const Value value = find(edge);
  const std::uint64_t kind = graph_.edges[edge].constant ? 2 : is_fixed ? 1 : 0;
  if (is_fixed && value.is_tensor() && value.tensor().size() <= kFewElements && value.dtype() != DType::String) {
    const Tensor few = value.tensor().dense();
    return mix(mix(form_of(value), kind), {reinterpret_cast<const char*>(few.bytes()), few.byte_size()});
  }
  const std::scoped_lock lock(mutex_);
  return mix(value ? form_of(value) : forms_[edge], kind);
}

void Reference::widen() {
  const std::scoped_lock lock(mutex_);
  breadth_ = 4;
}

DType Reference::dtype(ValueId edge) {
  if (graph_.edges[edge].constant) return graph_.edges[edge].constant.dtype();
  const std::scoped_lock lock(mutex_);
  return entries_[edge].dtype;
}

void Reference::hold(ValueId edge, const Value& value) {
  Entry& entry = entries_[edge];
  if (entry.value) return;
  Shelf& shelf = shelf_of(edge);
  entry = {value, value.dtype(), false, shelf.uses.insert(shelf.uses.end(), edge)};
  shelf.bytes += value.byte_size();
  for (const std::size_t most = budget(); held() > most;)
    let_go((checkpoints_held_.bytes > most / 2 ? checkpoints_held_ : others_held_).uses.front());
}

Value Reference::find(ValueId edge) {
  if (graph_.edges[edge].constant) return graph_.edges[edge].constant;
  const std::scoped_lock lock(mutex_);
  const Entry& entry = entries_[edge];
  std::list<ValueId>& uses = shelf_of(edge).uses;
  if (entry.value && !entry.pinned) uses.splice(uses.end(), uses, entry.use);
  return entry.value;
}

void Reference::compute(std::unordered_map<ValueId, Value>& wanted) {
  const std::scoped_lock one_at_a_time(computing_);
  std::unordered_map<ValueId, Value> live;
  std::unordered_map<ValueId, NodeId> last_reader;
  std::set<NodeId> nodes;
  std::vector<ValueId> pending;
  for (const auto& [edge, value] : wanted) pending.push_back(edge);
  while (!pending.empty()) {
    const ValueId edge = pending.back();
    pending.pop_back();
    if (live.contains(edge) || (live[edge] = find(edge))) continue;
    const NodeId producer = graph_.edges[edge].producer;
    if (producer == kAbsent) unsupported("there is no value for input '{}'", graph_.edges[edge].name);
    if (!nodes.insert(producer).second) continue;
    for (const ValueId input : graph_.nodes[producer].inputs) {
      if (input == kAbsent) continue;
      pending.push_back(input);
      last_reader[input] = std::max(last_reader[input], producer);
    }
  }
  for (const NodeId id : nodes) {
    const Node& node = graph_.nodes[id];
    const auto expected =
        oracle.evaluate(node, operands_of(node, [&](ValueId input) { return live[input]; }), {.values_only = true});
    if (!expected && expected.failure().kind == Failure::Kind::Unsupported)
      throw Unsupported(expected.failure().message);
    if (!expected) throw InvalidInputs(text("node '{}' ({}): {}", node.name, node.op_type, expected.failure().message));
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId output = node.outputs[i];
      if (output == kAbsent || live[output]) continue;
      live[output] = expected->values[i];
      const std::scoped_lock lock(mutex_);
      hold(output, expected->values[i]);
    }
    for (const ValueId input : node.inputs) {
      if (input != kAbsent && last_reader[input] == id && !wanted.contains(input)) live.erase(input);
    }
  }
  for (auto& [edge, value] : wanted) value = live[edge];
}

Values Reference::get(std::span<const ValueId> edges) {
  Values values;
  std::unordered_map<ValueId, Value> missing;
  for (const ValueId edge : edges) {
    values.push_back(edge == kAbsent ? Value() : find(edge));
    if (edge != kAbsent && !values.back()) missing[edge];
  }
  if (!missing.empty()) compute(missing);
  for (std::size_t i = 0; i < edges.size(); ++i) {
    if (missing.contains(edges[i])) values[i] = missing[edges[i]];
  }
  return values;
}

}  // namespace nodediff
