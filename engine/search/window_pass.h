#pragma once

#include <vector>

#include "engine/trial/deployment.h"
#include "engine/trial/sample_ledger.h"
#include "engine/trial/whole_run.h"

namespace nodediff {

/// By edge, whether it enters or leaves a band that repeats no earlier one. This needs no values but the constants.
std::vector<bool> edges_of_first_bands(const Context& context);

/// Runs nodes together on each candidate, after the node pass, and bisects every window that fails. With a deployment,
/// the graph is the user's model, and its file is run that way. Gives, for each candidate, what the file
/// gave for the outputs that have right values.
std::vector<WholeRun> run_window_pass(const Context& context, std::span<const Candidate> candidates,
                                      const Deployment* deployment);

}  // namespace nodediff
