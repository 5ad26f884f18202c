#include "driver/mix/survey.h"

#include <algorithm>
#include <cmath>

#include "engine/analysis/work.h"
#include "engine/arithmetic/masks.h"
#include "engine/evaluate/reference.h"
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

class Survey::Witness final : public Oracle {
 public:
  Witness(Survey& survey, const Graph& graph) : survey_(survey), graph_(graph) {}

  Result<Expected> evaluate(const Node& node, std::span<const Value> inputs, const Rounding& rounding) const override {
    Rounding watched = rounding;
    watched.on_body = [&](const Graph& body, const Values& operands, std::int64_t) { survey_.run(body, operands); };
    Result<Expected> expected = cpu::oracle().evaluate(node, inputs, watched);
    if (!expected) return expected;
    survey_.record(graph_, node.outputs, expected->values);
    for (const ValueId input : node.inputs) {
      if (input == kAbsent || !graph_.edges[input].constant || survey_.ranges.contains(&graph_.edges[input])) continue;
      survey_.record(graph_, {&input, 1}, {&graph_.edges[input].constant, 1});
    }
    survey_.work[&node] += work_of(node, inputs, expected->values);
    return expected;
  }

 private:
  Survey& survey_;
  const Graph& graph_;
};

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

Values Survey::run(const Graph& graph, const Values& inputs) {
  const Witness witness(*this, graph);
  Reference reference(graph, witness);
  reference.pin(graph.inputs, inputs);
  record(graph, graph.inputs, inputs);
  return reference.get(graph.outputs);
}

}  // namespace nodediff::mix_precision
