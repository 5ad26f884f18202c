#pragma once

#include "engine/trial/ledger.h"

namespace nodediff {

/// Whether an output that passed is far from the reference's all the same.
bool has_drifted(const Trial& trial);

/// Runs the candidate node by node on its own results, and enters each node's drift. Gives the note that says where it
/// grows most.
Remark trace_drift(const Scene& scene, const Candidate& candidate);

}  // namespace nodediff
