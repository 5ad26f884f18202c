#include "engine/trial/outside_reference.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "engine/ir/statistics.h"
#include "engine/trial/question.h"

namespace nodediff {
namespace {

/// The outside reference rounds too, so its own error, as far as that is within budget, is allowed on top.
void allow_for(const Tensor& outside, const Tensor& right, Budget& budget) {
  if (!budget.has_scale() || !is_real(right.dtype())) return;
  const std::vector<double> values = right.to_reals();
  const std::vector<double> errors = deviation(outside, right).to_reals();
  std::vector<double> limits(values.size());
  fill_scales(budget, 0, values, limits);
  std::vector<double> scales = budget.scales ? budget.scales.to_reals() : std::vector<double>(values.size());
  const double unit = kSigmas * unit_of(right.dtype());
  for (std::size_t i = 0; i < scales.size(); ++i)
    scales[i] += std::min(errors[i] / unit, limits[i] + ulp_of(right.dtype(), values[i]) / unit);
  budget.scales =
      Tensor::of_reals(right.dtype() == DType::Float64 ? DType::Float64 : DType::Float32, right.shape(), scales);
}

class OutsideReference final : public Oracle {
 public:
  OutsideReference(Executor& values, const Oracle& budgets, const Graph& graph)
      : executor_(values), budgets_(budgets), exclusive_(values.traits().concurrency != 0) {
    index(graph);
  }

  Result<Expected> evaluate(const Node& node, std::span<const Value> inputs, const Rounding& rounding) const override {
    Result<Expected> expected = budgets_.evaluate(node, inputs, rounding);
    if (!expected || rounding.shadow || rounding.margin || rounding.carrier != DType::Undefined ||
        node.op.traits().random)
      return expected;
    const Graph& graph = *graphs_.at(&node);
    const Window window = window_of(graph, {static_cast<NodeId>(&node - graph.nodes.data())});
    const auto values_of = [&](const std::vector<ValueId>& edges) { return pick(edges, node.inputs, inputs); };
    std::unique_lock lock(mutex_, std::defer_lock);
    if (exclusive_) lock.lock();
    const auto run = execute(executor_, window, values_of(window.inputs), values_of(window.constants));
    if (!run)
      return Failure{Failure::Kind::Unsupported, "the reference executor cannot run it: " + run.failure().message};
    for (std::size_t i = 0; i < window.outputs.size(); ++i) {
      const auto output = std::ranges::find(node.outputs, window.outputs[i]) - node.outputs.begin();
      const Value value = run->values[i].dense();
      const Comparison form = compare_form(expected->values[output], value);
      if (form.fault)
        return Failure{Failure::Kind::Unsupported,
                       "the reference executor and the specification disagree: " + form.mismatch};
      if (value.is_tensor() && !rounding.values_only)
        allow_for(value.tensor(), expected->values[output].tensor(), expected->budgets[output]);
      expected->values[output] = value;
    }
    return expected;
  }

 private:
  void index(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      graphs_[&node] = &graph;
      for (const auto& body : node.bodies) index(*body);
    }
  }

  Executor& executor_;
  const Oracle& budgets_;
  bool exclusive_;
  std::unordered_map<const Node*, const Graph*> graphs_;
  mutable std::mutex mutex_;
};

}  // namespace

std::unique_ptr<Oracle> outside_reference(Executor& values, const Oracle& budgets, const Graph& graph) {
  return std::make_unique<OutsideReference>(values, budgets, graph);
}

}  // namespace nodediff
