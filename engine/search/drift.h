#pragma once

#include <functional>

#include "engine/trial/sample_ledger.h"

namespace nodediff {

/// One tensor as a candidate makes it when it runs node by node on its own results.
struct OwnResult {
  ValueId edge = kAbsent;
  Value value;
  /// The relative RMS error of this tensor, and the largest among its node's inputs.
  double error = 0;
  double error_before = 0;
};

enum class OwnNodes {
  AllNodes,
  /// The others are right, so the oracle can stand in for them and spare the candidate a load.
  BypassedNodes,
};

/// Runs these sorted nodes that way, starting from the reference's values. A result of the wrong form is replaced by
/// the reference's, and not visited. Where `visit` gives false, the nodes behind that result are left out.
void run_on_own_results(const Context& context, const Candidate& candidate, const Members& nodes, OwnNodes which,
                        const std::function<bool(const OwnResult&)>& visit);

/// Gives the note that says where drift grows most, and enters that of each node on the way: of all, if the settings
/// ask for it.
Remark trace_drift(const Context& context, const Candidate& candidate);

}  // namespace nodediff
