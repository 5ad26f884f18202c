#include "engine/evaluate/reference.h"

#include <algorithm>

#include "engine/analysis/structure.h"
#include "engine/analysis/work.h"
#include "engine/evaluate/walk.h"
#include "engine/platform/memory.h"
#include "engine/support/parallel.h"
#include "engine/support/random.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr std::size_t kLeastBudget = std::size_t{32} << 20U;
/// Each round of windows computes the graph once more. Beyond that, they lose values that they still need, and each
/// further run doubles the room.
constexpr std::size_t kRunsToThrash = 3;
constexpr std::size_t kMostBreadth = 16;
/// A value is small beside the widest one, and values beside the budget, under one part in so many.
constexpr std::size_t kSmallShare = 4;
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
  // A small model's values may take as much room as its weights do anyway.
  const std::size_t least = std::clamp(weights_, kLeastBudget, kLargeModel);
  return std::min(breadth_ * std::max(least, tensors * largest_), memory_limit() / 4);
}

void Reference::set_checkpoints(std::vector<bool> edges) {
  checkpoints_ = std::move(edges);
  weights_ = bytes_of_weights(graph_);
}

void Reference::let_go(ValueId edge) {
  Entry& entry = entries_[edge];
  EvictionList& list = eviction_list_of(edge);
  list.bytes -= entry.value.byte_size();
  list.uses.erase(entry.use);
  if (entry.value.is_tensor() && entry.value.tensor().declared() == entry.dtype) {
    const Tensor& tensor = entry.value.tensor();
    entry.released = {tensor.shape(), tensor.strides(), tensor.offset(), tensor.storage()};
  }
  entry.value = {};
}

void Reference::clear() {
  const std::scoped_lock lock(mutex_);
  for (const EvictionList* list : {&checkpoints_held_, &others_held_}) {
    while (!list->uses.empty()) let_go(list->uses.front());
  }
}

void Reference::pin(ValueId edge, const Value& value) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_[edge];
  if (entry.value && !entry.pinned) let_go(edge);
  entry = {value.dense(), value.dtype(), true};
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
  offered_ += value.byte_size();
  if (wanted) largest_ = std::max(largest_, value.byte_size());
  const std::size_t reserved = due_.empty() || due_[edge] ? 0 : budget() / kSmallShare;
  if (wanted && held() + value.byte_size() + reserved <= budget()) hold(edge, value);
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
  breadth_ = std::max<std::size_t>(breadth_, 4);
}

DType Reference::dtype(ValueId edge) {
  if (edge == kAbsent) return DType::Undefined;
  if (graph_.edges[edge].constant) return graph_.edges[edge].constant.dtype();
  const std::scoped_lock lock(mutex_);
  return entries_[edge].dtype;
}

void Reference::hold(ValueId edge, const Value& value) {
  Entry& entry = entries_[edge];
  if (entry.value) return;
  EvictionList& list = eviction_list_of(edge);
  entry = {value, value.dtype(), false, list.uses.insert(list.uses.end(), edge)};
  list.bytes += value.byte_size();
  for (const std::size_t most = budget(); held() > most;)
    evict((checkpoints_held_.bytes > most / 2 ? checkpoints_held_ : others_held_).uses, most / kSmallShare);
}

/// A small value frees little, and may take as long to compute again as any. So those stay, as far as they fit `room`.
void Reference::evict(std::list<ValueId>& uses, std::size_t room) {
  std::size_t spared = 0;
  auto next = uses.begin();
  for (; next != uses.end() && spared <= room; ++next) {
    const std::size_t bytes = entries_[*next].value.byte_size();
    if (bytes * kSmallShare > largest_) {
      uses.splice(uses.end(), uses, uses.begin(), next);
      return let_go(*next);
    }
    spared += bytes + kTensorOverhead;
  }
  while (uses.begin() != next) let_go(uses.front());
}

Value Reference::find(ValueId edge) {
  if (graph_.edges[edge].constant) return graph_.edges[edge].constant;
  const std::scoped_lock lock(mutex_);
  const Entry& entry = entries_[edge];
  std::list<ValueId>& uses = eviction_list_of(edge).uses;
  if (entry.value && !entry.pinned) uses.splice(uses.end(), uses, entry.use);
  const auto& [shape, strides, offset, storage] = entry.released;
  const std::shared_ptr<const Storage> alive = entry.value ? nullptr : storage.lock();
  return alive ? Tensor(entry.dtype, shape, strides, offset, alive) : entry.value;
}

Values Reference::compute(std::span<const ValueId> edges, const Values& known) {
  const std::scoped_lock one_at_a_time(computing_);
  // What is held now may be let go before the walk reads it.
  Edges given = edges_with(edges, known);
  const auto is_given = [&](ValueId edge) {
    if (edge == kAbsent || given.contains(edge)) return true;
    if (const Value value = find(edge)) return given.emplace(edge, value).second;
    if (graph_.edges[edge].producer == kAbsent)
      unsupported("there is no value for input '{}'", graph_.edges[edge].name);
    return false;
  };
  std::vector<ValueId> missing;
  std::ranges::remove_copy_if(edges, std::back_inserter(missing), is_given);
  const std::vector<NodeId> nodes = nodes_to(graph_, missing, is_given);
  return walk(graph_, nodes, std::move(given), edges, [&](NodeId id, const Values& operands) {
    Values outputs = right_outputs(oracle, graph_.nodes[id], operands, {.values_only = true});
    const std::scoped_lock lock(mutex_);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (const ValueId output = graph_.nodes[id].outputs[i]; output != kAbsent) hold(output, outputs[i]);
      computed_ += outputs[i].byte_size();
    }
    if (offered_ > 0 && computed_ > kRunsToThrash * offered_ && breadth_ < kMostBreadth) {
      breadth_ *= 2;
      computed_ -= offered_;
    }
    return outputs;
  });
}

Values Reference::get(std::span<const ValueId> edges) {
  Values values;
  for (const ValueId edge : edges) values.push_back(edge == kAbsent ? Value() : find(edge));
  const auto is_there = [](ValueId edge, const Value& value) { return edge == kAbsent || value; };
  return std::ranges::equal(edges, values, is_there) ? values : compute(edges, values);
}

}  // namespace nodediff
