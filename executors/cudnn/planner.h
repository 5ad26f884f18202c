#pragma once

#include <map>
#include <optional>
#include <string>

#include "executors/cuda/call.h"
#include "executors/cudnn/descriptor.h"
#include "executors/cudnn/graph.h"

namespace nodediff::cudnn {

struct EngineChoice {
  bool tensor_cores = false;
  /// This engine, whatever its arithmetic.
  std::optional<std::int64_t> index;
  /// Each engine with the permitted arithmetic, not just the first.
  bool every = false;
};

/// Finds engines for operation graphs, and keeps their plans.
class Planner {
 public:
  struct Plan {
    Descriptor descriptor;
    /// "engine 38 (tensor cores)"
    std::string engine;
    std::size_t workspace_bytes = 0;
  };

  Planner(cudnnHandle_t handle, const EngineChoice& choice) : handle_(handle), choice_(choice) {}

  bool is_strict() const { return !choice_.tensor_cores && !choice_.index; }

  /// Picks the plan whose turn it is, and names it in the call's notes after `what`. Throws Unsupported if there is
  /// none.
  const Plan& choose(const OperationGraph& graph, const std::string& what, cuda::Call& call);
  /// Takes the address of each tensor that is not virtual, in their order.
  void run(const OperationGraph& graph, const Plan& plan, const std::vector<void*>& addresses, cuda::Call& call) const;

 private:
  struct Planned {
    /// What the plans were made from, kept for as long as they are.
    std::vector<Descriptor> parts;
    /// As cuDNN's heuristics rank them.
    std::vector<Plan> plans;
  };

  Planned make_plans(const OperationGraph& graph) const;
  std::optional<Plan> adopt(const Descriptor& config, const Descriptor& engine, std::int64_t index) const;

  cudnnHandle_t handle_;
  EngineChoice choice_;
  std::map<OperationGraph, Planned> planned_;
};

}  // namespace nodediff::cudnn
