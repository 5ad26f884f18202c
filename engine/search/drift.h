#pragma once

#include "engine/search/candidate.h"

namespace nodediff {

/// Runs the candidate node by node on its own results, and fills in each node's drift. Gives the node that multiplies
/// the error of its inputs most, with the factor, or kAbsent.
std::pair<NodeId, double> trace_drift(const Scene& scene, Candidate& candidate);

}  // namespace nodediff
