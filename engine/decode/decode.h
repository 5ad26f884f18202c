#pragma once

#include <functional>

#include "engine/check/sample.h"

namespace nodediff {

/// Takes one step's results, one per executor, with the inputs of that step. The prompt is step 0.
using StepReport = std::function<void(int step, const Values& inputs, SampleResult result)>;

/// Decodes from a prompt that has been checked, each executor on one loaded model: from the reference's cache, and from
/// its own. A step at which one is suspect is checked node by node. `failed` says which have a finding already. Throws
/// NoDecoder if nothing can be fed back.
void check_steps(const Graph& graph, const Values& prompt, int steps, const Oracle& oracle,
                 std::span<Executor* const> executors, const std::vector<bool>& failed, const CheckSettings& settings,
                 const Graph* converted, const StepReport& report);

}  // namespace nodediff
