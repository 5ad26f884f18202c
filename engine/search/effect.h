#pragma once

#include "engine/trial/subject.h"

namespace nodediff {

/// What a subject gave for some of the model's outputs, in the reference's types. Empty if the whole model did not run.
struct WholeRun {
  std::vector<ValueId> edges;
  Values actual;
  /// The resolution at which it passed. Nothing if it did not.
  std::optional<double> resolution;
};

/// Fills in the result's agreement at the outputs, and the effect of each loss and of each finding that has its
/// evidence. The subject is null for a recording.
void measure_effects(const Scene& scene, Subject* subject, const WholeRun& whole, CandidateResult& result);

}  // namespace nodediff
