#pragma once

#include "driver/candidates/stoppable.h"
#include "driver/options/request.h"
#include "nodediff/graph.h"
#include "nodediff/result.h"

namespace nodediff {

/// Whether arithmetic that loses precision on purpose is held to a least SQNR although no --min-sqnr is given.
enum class Lossy { No, AsFitted, Yes };

/// Adds to one candidate's result over all samples what helps a user to act on it. Findings may still have their
/// evidence, and the status is yet to be set.
void explain_findings(const CheckRequest& request, const Graph& graph, CandidateResult& result, const Stop& stop,
                      Lossy lossy = Lossy::AsFitted);

}  // namespace nodediff
