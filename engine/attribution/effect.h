#pragma once

#include "engine/trial/source.h"

namespace nodediff {

/// What a source gave for some of the model's outputs, in the reference's types. Empty if the whole model did not run.
struct WholeRun {
  std::vector<ValueId> edges;
  Values actual;
  /// The resolution at which it passed. Nothing if it did not.
  std::optional<double> resolution;
};

/// Fills in the result's agreement at the outputs, and the effect of each loss and of each finding that has its
/// evidence. The source is null for a recording.
void measure_effects(const Context& context, Source* source, const WholeRun& whole, CandidateResult& result);

}  // namespace nodediff
