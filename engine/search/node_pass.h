#pragma once

#include <vector>

#include "engine/search/blindness.h"
#include "engine/trial/sample_ledger.h"

namespace nodediff {

/// One run of a body, as the reference made it.
struct BodyRun {
  NodeId owner = kAbsent;
  const Graph* body = nullptr;
  Values inputs;
  std::int64_t iteration = 0;
};

/// Without trials, the pass only runs the reference.
enum class Trials { EachNode, None };

/// Runs each node alone, on the reference's inputs, on every candidate. The context's reference must hold the graph's
/// inputs, and is offered every value; those `wanted`, by edge, it may keep. Gives the runs of bodies in graph
/// order; of a long loop, only some iterations.
std::vector<BodyRun> run_node_pass(const Context& context, std::span<const Candidate> candidates,
                                   const std::vector<bool>& wanted, Trials trials, Blindness& blindness);

}  // namespace nodediff
