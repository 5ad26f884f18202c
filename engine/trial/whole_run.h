#pragma once

#include "engine/trial/trial.h"

namespace nodediff {

/// What a source gave for some of the model's outputs, in the reference's types. Empty if the whole model did not run.
struct WholeRun {
  WholeRun() = default;
  /// From a trial of the whole model, without the outputs that are random.
  WholeRun(const Context& context, const Source& source, const Trial& file);

  /// Whether an output is far from the reference's.
  bool has_drifted(const Context& context) const;

  std::vector<ValueId> edges;
  Values actual;
  /// The resolution at which it passed. Nothing if it did not.
  std::optional<double> resolution;
  /// As in Judgement, and 1 if it did not pass.
  double doubt = 1;
};

}  // namespace nodediff
