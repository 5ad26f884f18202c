#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/reference/oracle.h"
#include "engine/reference/settings.h"
#include "nodediff/executor.h"
#include "nodediff/result.h"

namespace nodediff {

struct Evidence {
  Window window;
  Values inputs;
  Values constants;
  /// The right value of each output; none where the reference has none.
  Values expected;
};

struct SampleResult {
  /// One per executor, with everything but label, spec and status.
  std::vector<CandidateResult> candidates;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
};

/// Checks executors on one set of inputs, one per input of the graph. Throws Error if the inputs are invalid.
SampleResult check_sample(const Graph& graph, const Values& inputs, const Oracle& oracle,
                          std::span<Executor* const> executors, const CheckSettings& settings);

/// Judges recorded tensors, each from the nearest recorded ones before it. The same fields are filled in.
CandidateResult check_recording(const Graph& graph, const Values& inputs, const Oracle& oracle,
                                const Recording& recording, const CheckSettings& settings);

/// Judges the outputs that someone got from a window, given its inputs (its constants are the graph's). Gives the
/// finding, if there is one, or why the reference cannot tell.
Result<std::optional<Finding>> check_outputs(const Window& window, const Values& inputs, const Values& actual,
                                             const Oracle& oracle, const CheckSettings& settings);

/// Adds a later sample's result to those before it: each node keeps its worst verdict, and each fault one finding.
void merge_sample(CandidateResult& all, CandidateResult sample, int number);

Status status_of(const CandidateResult& candidate, bool allow_unchecked);
/// Diverged outranks inconclusive, which outranks pass.
Status status_of(std::span<const CandidateResult> candidates);

}  // namespace nodediff
