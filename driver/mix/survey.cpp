#include "driver/mix/survey.h"

#include <algorithm>
#include <cmath>

#include "engine/analysis/structure.h"
#include "engine/analysis/work.h"
#include "engine/arithmetic/masks.h"
#include "engine/evaluate/walk.h"
#include "engine/ir/elements.h"
#include "executors/cpu/cpu.h"

namespace nodediff::mix_precision {
namespace {

constexpr std::size_t kElementsForNoise = 512;

double rounding_noise(std::span<const float> elements, DType half) {
  double signal = 0;
  double noise = 0;
  for (std::size_t i = 0; i < elements.size(); i += (elements.size() / kElementsForNoise) | 1U) {
    const double error = round_to(half, elements[i]) - elements[i];
    if (!std::isfinite(error) || elements[i] <= kLargestSentinel) continue;
    signal += static_cast<double>(elements[i]) * elements[i];
    noise += error * error;
  }
  return signal > 0 ? noise / signal : 0;
}

void widen(Survey::Range& range, std::span<const float> elements) {
  float largest = 0;
  for (const float element : elements) {
    if (!std::isfinite(element)) continue;
    if (element <= kLargestSentinel) range.holds_mask = true;
    if (element > kLargestSentinel) largest = std::max(largest, std::fabs(element));
  }
  range.largest = std::max<double>(range.largest, largest);
}

}  // namespace

void Survey::record(const Graph& graph, std::span<const ValueId> edges, std::span<const Value> values) {
  std::vector<DType>& seen = types.try_emplace(&graph, graph.edges.size(), DType::Undefined).first->second;
  for (std::size_t i = 0; i < edges.size(); ++i) {
    if (edges[i] == kAbsent || !values[i].is_tensor()) continue;
    seen[edges[i]] = values[i].dtype();
    if (half_ == DType::Undefined || values[i].dtype() != DType::Float32) continue;
    const Tensor tensor = values[i].tensor().dense();
    const auto [range, is_new] = ranges.try_emplace(&graph.edges[edges[i]]);
    if (is_new) range->second.noise = rounding_noise(tensor.span<const float>(), half_);
    widen(range->second, tensor.span<const float>());
  }
}

void Survey::run(const Graph& graph, const Values& inputs) {
  record(graph, graph.inputs, inputs);
  const auto is_given = [&](ValueId edge) {
    return edge == kAbsent || graph.edges[edge].constant || graph.edges[edge].producer == kAbsent;
  };
  std::vector<ValueId> wanted = graph.outputs;
  std::erase_if(wanted, is_given);
  const Rounding rounding{.values_only = true,
                          .on_body = [&](const Graph& body, const Values& fed, std::int64_t) { run(body, fed); }};
  const auto evaluate = [&](NodeId id, const Values& operands) {
    const Node& node = graph.nodes[id];
    Values outputs = right_outputs(cpu::oracle(), node, operands, rounding);
    record(graph, node.outputs, outputs);
    for (const ValueId input : node.inputs) {
      if (input == kAbsent || !graph.edges[input].constant || ranges.contains(&graph.edges[input])) continue;
      record(graph, {&input, 1}, {&graph.edges[input].constant, 1});
    }
    work[&node] += work_of(node, operands, outputs);
    return outputs;
  };
  Edges given = edges_with(graph.inputs, inputs);
  for (auto& [edge, value] : given) value = value.dense();
  walk(graph, nodes_to(graph, wanted, is_given), std::move(given), {}, evaluate);
}

}  // namespace nodediff::mix_precision
