#pragma once

#include "engine/check/sample.h"

namespace nodediff {

/// Completes the finding of a stretch, and gives whether it stands. The reference holds what the stretch was fed.
using Review = std::function<bool(Finding& finding, const Window& stretch, Reference& reference)>;

/// As `check_recording`, but the recording is what is right, and the graph is on trial: nodes that fail on recorded
/// values are a finding too.
CandidateResult check_against_recording(const Graph& graph, const Values& inputs, const Oracle& oracle,
                                        const Recording& recording, const CheckSettings& settings,
                                        const Review& review);

}  // namespace nodediff
