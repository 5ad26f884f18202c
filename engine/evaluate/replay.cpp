#include "engine/evaluate/replay.h"

#include <algorithm>
#include <set>

#include "engine/analysis/structure.h"
#include "engine/evaluate/reference.h"
#include "engine/support/errors.h"

namespace nodediff {
namespace {

/// Evaluating the smallest node takes about as long as handling this much.
constexpr std::size_t kBytesPerNode = 1 << 14;

/// One value per output. Values that were never meant for a node may make it ask for any amount of memory.
Values outputs_of(const Node& node, const Oracle& oracle, const Values& operands) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (node.inputs[i] != kAbsent && !operands[i]) return Values(node.outputs.size());
  }
  try {
    const Result<Expected> expected = oracle.evaluate(node, operands, {.values_only = true});
    return expected ? expected->values : Values(node.outputs.size());
  } catch (const OutOfMemory&) {
    return Values(node.outputs.size());
  }
}

}  // namespace

Replay::Replay(const Graph& graph, const Oracle& oracle, const Values& inputs) : graph_(graph), oracle_(oracle) {
  for (const Edge& edge : graph.edges) values_.push_back(edge.constant);
  for (std::size_t i = 0; i < inputs.size(); ++i) values_[graph.inputs[i]] = inputs[i].dense();
}

Values Replay::evaluate(const Node& node, const Values& operands) {
  Values outputs = outputs_of(node, oracle_, operands);
  work_ += kBytesPerNode;
  for (const Value& value : operands) work_ += value.byte_size();
  for (const Value& value : outputs) work_ += value.byte_size();
  return outputs;
}

void Replay::advance(NodeId id) {
  const Node& node = graph_.nodes[id];
  for (const ValueId output : cursor_ == kAbsent ? std::vector<ValueId>() : graph_.nodes[cursor_].outputs) {
    if (output != kAbsent && graph_.edges[output].readers.empty()) values_[output] = {};
  }
  const Values outputs = evaluate(node, operands_of(node, [&](ValueId input) { return values_[input]; }));
  cursor_ = id;
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kAbsent) values_[node.outputs[i]] = outputs[i];
    ahead_.erase(node.outputs[i]);
  }
  for (const ValueId input : node.inputs) {
    if (input != kAbsent && graph_.edges[input].readers.back() == id) values_[input] = {};
  }
}

Value Replay::value(ValueId edge) {
  const auto is_passed = [&](ValueId each) {
    return graph_.edges[each].producer <= cursor_ || graph_.edges[each].constant;
  };
  const auto is_known = [&](ValueId each) { return is_passed(each) || ahead_.contains(each); };
  const auto known = [&](ValueId each) { return is_passed(each) ? values_[each] : ahead_[each]; };
  if (is_known(edge)) return known(edge);
  const Window window = window_of(graph_, nodes_to(graph_, {edge}, is_known));
  const auto hook = [&](NodeId id, const Values& operands) { return evaluate(graph_.nodes[id], operands); };
  const Values outputs = walk(graph_, window.nodes, {}, window.outputs, hook, known);
  for (std::size_t i = 0; i < outputs.size(); ++i) ahead_[window.outputs[i]] = outputs[i];
  for (const ValueId input : window.inputs) {
    if (std::ranges::includes(window.nodes, graph_.edges[input].readers)) ahead_.erase(input);
  }
  return known(edge);
}

void Replay::explore(ValueId edge, const Value& value, const std::function<bool(ValueId, const Value&)>& visit,
                     const std::function<bool(const Node&)>& enters) {
  struct Changed {
    Value value;
    /// It depends on more than the shape.
    bool carries = false;
  };
  std::unordered_map<ValueId, Changed> changed;
  std::set<NodeId> due;
  NodeId last_carried = kAbsent;
  const auto change = [&](ValueId each, Changed to) {
    const std::vector<NodeId>& readers = graph_.edges[each].readers;
    if (readers.empty()) return;
    if (to.carries) last_carried = std::max(last_carried, readers.back());
    due.insert(readers.begin(), readers.end());
    changed[each] = std::move(to);
  };
  change(edge, {value, true});
  while (!due.empty() && *due.begin() <= last_carried) {
    const NodeId id = due.extract(due.begin()).value();
    const Node& node = graph_.nodes[id];
    const bool carries = !node.op.traits().reads_shape && std::ranges::any_of(node.inputs, [&](ValueId input) {
      return changed.contains(input) && changed[input].carries;
    });
    const bool entered = !enters || (carries && enters(node));
    const auto find = [&](ValueId input) {
      return changed.contains(input) ? changed[input].value : this->value(input);
    };
    const Values outputs = entered ? evaluate(node, operands_of(node, find)) : Values(node.outputs.size());
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kAbsent) continue;
      if (carries && outputs[i] && !visit(node.outputs[i], outputs[i])) return;
      change(node.outputs[i], {outputs[i], carries && outputs[i]});
    }
    for (const ValueId input : node.inputs) {
      if (changed.contains(input) && graph_.edges[input].readers.back() == id) changed[input].value = {};
    }
  }
}

Value outcome_of(const Window& window, const Oracle& oracle, const Edges& given) {
  const auto hook = [&](NodeId id, const Values& operands) {
    return outputs_of(window.graph->nodes[id], oracle, operands);
  };
  return walk(*window.graph, window.nodes, given, window.outputs, hook).front();
}

}  // namespace nodediff
