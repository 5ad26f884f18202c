#include "driver/mix/statistics.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/ir/elements.h"

namespace nodediff::mix_precision {
namespace {

/// Its root is float16's smallest normal number.
constexpr double kLeastEpsilon = 0x1p-28;

/// How far a tensor is on the way from a square to a root.
enum class Stage { None, Squared, Summed };

bool passes_on(const Node& node) { return node.op.traits().cast || node.op.traits().moves; }

/// The value of a constant of one element, which may have been converted or reshaped.
std::optional<double> number_at(const Graph& graph, ValueId id) {
  while (id != kAbsent && !graph.edges[id].constant) {
    const NodeId producer = graph.edges[id].producer;
    id = producer != kAbsent && passes_on(graph.nodes[producer]) ? graph.nodes[producer].inputs[0] : kAbsent;
  }
  if (id == kAbsent || !graph.edges[id].constant.is_tensor()) return std::nullopt;
  const Tensor& tensor = graph.edges[id].constant.tensor();
  if (tensor.size() != 1 || tensor.dtype() == DType::String) return std::nullopt;
  return real_at(tensor.dense(), 0);
}

double exponent_of(const Graph& graph, const Node& node) {
  if (node.op_type == "Sqrt") return 0.5;
  if (node.op_type == "Mul" && node.inputs[0] == node.inputs[1]) return 2;
  return node.op_type == "Pow" ? number_at(graph, node.inputs[1]).value_or(1) : 1;
}

bool sums_squares(const Node& node) { return node.op_type == "ReduceSumSquare" || node.op_type == "ReduceL2"; }
bool is_square(const Graph& graph, const Node& node) { return sums_squares(node) || exponent_of(graph, node) == 2; }
bool is_root(const Graph& graph, const Node& node) {
  return node.op_type == "ReduceL2" || std::fabs(exponent_of(graph, node)) == 0.5;
}

/// The stage that a node's result has reached, unless it is a root.
Stage stage_after(const Graph& graph, const Node& node, const std::vector<Stage>& stages) {
  if (is_square(graph, node)) return sums_squares(node) ? Stage::Summed : Stage::Squared;
  Stage stage = Stage::None;
  for (const ValueId input : node.inputs) stage = input != kAbsent ? std::max(stage, stages[input]) : stage;
  const bool sums =
      node.op_type == "ReduceMean" || node.op_type == "ReduceSum" || node.op_type.ends_with("AveragePool");
  if (sums && stage != Stage::None) return Stage::Summed;
  return node.op.traits().elementwise || passes_on(node) ? stage : Stage::None;
}

/// Marks the nodes from a root back to its squares. Gives whether one of them holds an epsilon below kLeastEpsilon.
bool mark_to_squares(const Graph& graph, NodeId root, const std::vector<Stage>& stages, std::vector<bool>& marked) {
  bool is_tiny = false;
  std::vector<bool> visited(graph.nodes.size());
  for (std::vector pending{root}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (visited[id]) continue;
    visited[id] = true;
    marked[id] = true;
    if (is_square(graph, graph.nodes[id])) continue;
    for (const ValueId input : graph.nodes[id].inputs) {
      const double number = number_at(graph, input).value_or(0);
      is_tiny = is_tiny || (number > 0 && number < kLeastEpsilon);
      if (input != kAbsent && stages[input] != Stage::None) pending.push_back(graph.edges[input].producer);
    }
  }
  return is_tiny;
}

/// Marks the nodes that divide by a root, or multiply by its reciprocal.
void mark_division(const Graph& graph, NodeId root, std::vector<bool>& marked) {
  for (std::vector pending{root}; !pending.empty();) {
    const ValueId output = graph.nodes[pending.back()].outputs[0];
    pending.pop_back();
    if (output == kAbsent) continue;
    for (const NodeId id : graph.edges[output].readers) {
      const Node& reader = graph.nodes[id];
      const bool leads_on = passes_on(reader) || reader.op_type == "Reciprocal" ||
                            (reader.op_type == "Div" && number_at(graph, reader.inputs[0]));
      if (marked[id] || !(leads_on || reader.op.traits().elementwise)) continue;
      marked[id] = true;
      if (leads_on) pending.push_back(id);
    }
  }
}

}  // namespace

std::vector<bool> normalisation_statistics(const Graph& graph) {
  std::vector<Stage> stages(graph.edges.size(), Stage::None);
  std::vector<bool> marked(graph.nodes.size());
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    if (!node.domain.empty() || node.outputs.empty() || node.outputs[0] == kAbsent) continue;
    const Stage stage = stage_after(graph, node, stages);
    if (!is_root(graph, node)) {
      stages[node.outputs[0]] = stage;
    } else if (stage == Stage::Summed && mark_to_squares(graph, id, stages, marked)) {
      mark_division(graph, id, marked);
    }
  }
  return marked;
}

}  // namespace nodediff::mix_precision
