#pragma once

#include "driver/candidates/stoppable.h"
#include "driver/options/request.h"
#include "nodediff/result.h"

namespace nodediff {

/// For ONNX Runtime: runs the evidence of each finding of several nodes with optimiser passes switched off, and names
/// in the finding those without which it goes away.
void blame_passes(const CheckRequest& request, CandidateResult& result, const Stop& stop = {});

}  // namespace nodediff
