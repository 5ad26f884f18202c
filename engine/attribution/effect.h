#pragma once

#include "engine/trial/ledger.h"
#include "engine/trial/whole_run.h"

namespace nodediff {

/// Fills in the agreement at the outputs, and the effect of each finding that has its evidence. Marks the findings
/// that the run of the whole model does not show.
void measure_effects(const Context& context, const Source& source, const WholeRun& whole, Ledger& ledger);

}  // namespace nodediff
