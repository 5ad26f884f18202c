#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/trial/ledger.h"

// The ways into the engine. Each takes one value per input of the graph, and gives results with everything but label,
// spec and status.

namespace nodediff {

struct SampleResult {
  /// One per executor.
  std::vector<CandidateResult> candidates;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
};

/// Checks executors on one set of inputs. With `converted`, they run that copy in place of the graph. Throws
/// InvalidInputs if the reference rejects the inputs.
SampleResult check_sample(const Graph& graph, const Values& inputs, const Oracle& oracle,
                          std::span<Executor* const> executors, const CheckSettings& settings,
                          const Graph* converted = nullptr);

/// Judges recorded tensors, each from the nearest recorded ones before it.
CandidateResult check_recording(const Graph& graph, const Values& inputs, const Oracle& oracle,
                                const Recording& recording, const CheckSettings& settings,
                                Origination origination = Origination::Saved);

}  // namespace nodediff
