#include "executors/faulty/faulty.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <thread>

#include "engine/evaluate/format.h"
#include "engine/evaluate/walk.h"
#include "engine/platform/restart.h"

namespace nodediff::faulty {
namespace {

using Kind = Fault::Kind;

struct Planted {
  Fault fault;
  mutable std::atomic<std::int64_t> runs = 0;
};

using Faults = std::vector<std::unique_ptr<Planted>>;

std::vector<const Planted*> faults_at(const Faults& faults, const Window& window, NodeId id) {
  const Node& node = window.graph->nodes[id];
  std::vector<const Planted*> found;
  for (const auto& planted : faults) {
    if (planted->fault.node != node.name) continue;
    if (planted->fault.kind != Kind::Fused ||
        std::ranges::binary_search(window.nodes, producer_of(*window.graph, node)))
      found.push_back(planted.get());
  }
  return found;
}

/// Runs a window in parts: each faulty node alone, and the stretches between them.
class SplitPlan final : public Plan {
 public:
  SplitPlan(Executor& inner, const Faults& faults, const Window& window, std::span<const Value> constants)
      : inner_(inner),
        faults_(faults),
        window_(window),
        graph_(*window.graph),
        constants_(edges_with(window.constants, constants)) {}

  Result<Outputs> run(std::span<const Value> inputs) override {
    values_ = constants_;
    values_.merge(edges_with(window_.inputs, inputs));
    Outputs outputs;
    std::vector<NodeId> stretch;
    for (const NodeId id : window_.nodes) {
      const auto faults = faults_at(faults_, window_, id);
      if (faults.empty()) {
        stretch.push_back(id);
        continue;
      }
      if (auto failure = run_part(std::exchange(stretch, {}), {}, outputs)) return *failure;
      if (auto failure = run_part({id}, faults, outputs)) return *failure;
    }
    if (auto failure = run_part(stretch, {}, outputs)) return *failure;
    for (const ValueId output : window_.outputs) outputs.values.push_back(values_[output]);
    return outputs;
  }

 private:
  std::optional<Failure> run_part(const std::vector<NodeId>& nodes, const std::vector<const Planted*>& faults,
                                  Outputs& outputs) {
    if (nodes.empty()) return std::nullopt;
    Window part = window_of(graph_, nodes);
    for (const ValueId output : window_.outputs) {
      if (std::ranges::binary_search(nodes, graph_.edges[output].producer) &&
          std::ranges::count(part.outputs, output) == 0)
        part.outputs.push_back(output);
    }
    // What the whole window holds constant, each part does too.
    const auto fixed = std::ranges::stable_partition(
        part.inputs, [&](ValueId edge) { return std::ranges::count(window_.constants, edge) == 0; });
    part.constants.insert(part.constants.end(), fixed.begin(), fixed.end());
    part.inputs.erase(fixed.begin(), fixed.end());

    const Node& node = graph_.nodes[nodes[0]];
    const auto has = [&](Kind kind) {
      return std::ranges::any_of(faults, [&](const Planted* planted) { return planted->fault.kind == kind; });
    };
    if (has(Kind::Crash)) raise_segmentation_fault();
    while (has(Kind::Hang)) std::this_thread::sleep_for(std::chrono::seconds(1));
    const auto gather = [&](const std::vector<ValueId>& edges) {
      Values values;
      for (const ValueId edge : edges) {
        values.push_back(edge == kAbsent ? Value() : values_[edge]);
        const bool factor = has(Kind::Tf32) && std::ranges::find(node.inputs, edge) - node.inputs.begin() < 2;
        if (factor && values.back().dtype() == DType::Float32)
          values.back() = rounded(values.back().tensor(), Format::Tf32);
      }
      return values;
    };
    auto run = execute(inner_, part, gather(part.inputs), gather(part.constants));
    if (!run) return run.failure();
    if (has(Kind::F16Accumulate)) run->values[0] = accumulate_in_half(node, gather(node.inputs));
    for (const Planted* planted : faults) {
      const Fault& fault = planted->fault;
      const double since = static_cast<double>(++planted->runs) - fault.argument.value_or(1);
      if (fault.kind != Kind::Flaky || (since >= 0 && std::fmod(since, 2) == 0))
        run->values[0] = damage(fault, run->values[0]);
    }
    for (std::size_t i = 0; i < part.outputs.size(); ++i) values_[part.outputs[i]] = run->values[i];
    outputs.events.insert(outputs.events.end(), run->events.begin(), run->events.end());
    return std::nullopt;
  }

  Executor& inner_;
  const Faults& faults_;
  const Window& window_;
  const Graph& graph_;
  Edges constants_;
  Edges values_;
};

class FaultyExecutor final : public Executor {
 public:
  FaultyExecutor(std::unique_ptr<Executor> inner, std::vector<Fault> faults) : inner_(std::move(inner)) {
    for (Fault& fault : faults) faults_.push_back(std::make_unique<Planted>(std::move(fault)));
  }

  ExecutorTraits traits() const override {
    ExecutorTraits traits = inner_->traits();
    for (const auto& planted : faults_) traits.fuses = traits.fuses || planted->fault.kind == Kind::Fused;
    return traits;
  }

  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    if (std::ranges::all_of(window.nodes, [&](NodeId id) { return faults_at(faults_, window, id).empty(); }))
      return inner_->prepare(window, inputs, constants);
    return std::unique_ptr<Plan>(std::make_unique<SplitPlan>(*inner_, faults_, window, constants));
  }

 private:
  std::unique_ptr<Executor> inner_;
  Faults faults_;
};

}  // namespace

std::unique_ptr<Executor> wrap(std::unique_ptr<Executor> inner, std::vector<Fault> faults) {
  if (faults.empty()) return inner;
  return std::make_unique<FaultyExecutor>(std::move(inner), std::move(faults));
}

}  // namespace nodediff::faulty
