#include "engine/analysis/work.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/ops/linear.h"
#include "engine/ir/ops/quantized.h"
#include "engine/ir/ops/recurrent.h"

namespace nodediff {

std::int64_t count_nodes(const Graph& graph) {
  std::int64_t nodes = 0;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    nodes += graph.is_constant(id) ? 0 : 1;
    for (const auto& body : graph.nodes[id].bodies) nodes += count_nodes(*body);
  }
  return nodes;
}

std::size_t bytes_of_weights(const Graph& graph) {
  std::size_t bytes = 0;
  for (const Edge& edge : graph.edges) bytes += edge.constant.byte_size();
  return bytes;
}

double work_of(const Node& node, std::span<const Value> inputs, std::span<const Value> outputs) {
  const auto size_of = [](std::span<const Value> values, std::size_t i) {
    return i < values.size() && values[i].is_tensor() ? static_cast<double>(values[i].tensor().size()) : 0;
  };
  const OpTraits& traits = node.op.traits();
  if (traits.moves || traits.reads_shape || traits.cast || !node.bodies.empty()) return 0;
  const Op& op = node.op;
  const auto* integer = op.get_if<op::IntegerProduct>();
  const std::size_t second = integer != nullptr ? integer->b.data : 1;
  const double a = size_of(inputs, 0);
  const double b = size_of(inputs, second);
  const double result = size_of(outputs, 0);
  if (a == 0 || b == 0 || inputs[0].tensor().rank() == 0 || inputs[second].tensor().rank() == 0)
    return std::max(a, result);
  const auto depth = static_cast<double>(inputs[0].tensor().shape().back());
  const double filter = b / static_cast<double>(inputs[second].tensor().shape().front());
  if (op.get_if<op::Recurrent>() != nullptr) return a / depth * (b + size_of(inputs, 2));
  if (integer != nullptr) return integer->conv ? result * filter : result * depth;
  if (op.get_if<op::DynamicMatMul>() != nullptr) return result * depth;
  if (!traits.product) return std::max(a, result);
  if (op.get_if<op::ConvTranspose>() != nullptr) return a * filter;
  if (op.get_if<op::Conv>() != nullptr) return result * filter;
  if (op.get_if<op::MatMul>() != nullptr || op.get_if<op::BlockMatMul>() != nullptr) return result * depth;
  // Exact for one product of two matrices.
  return std::sqrt(a * b * result);
}

}  // namespace nodediff
