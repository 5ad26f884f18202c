#pragma once

#include "driver/request.h"
#include "driver/stoppable.h"
#include "nodediff/graph.h"
#include "nodediff/result.h"

namespace nodediff {

/// Adds to one candidate's result over all samples what helps a user to act on it. Findings may still have their
/// evidence, and the status is yet to be set.
void explain_findings(const CheckRequest& request, const Graph& graph, CandidateResult& result, const Stop& stop);

}  // namespace nodediff
