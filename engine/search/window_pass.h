#pragma once

#include <vector>

#include "engine/trial/ledger.h"

namespace nodediff {

/// Runs nodes together on each candidate, after the node pass, and bisects every window that fails. Gives, for each
/// candidate, whether the whole graph passed although its outputs are far from the reference's.
std::vector<char> run_window_pass(const Scene& scene, std::span<const Candidate> candidates);

}  // namespace nodediff
