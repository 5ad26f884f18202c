#pragma once

#include "executors/spec.h"
#include "nodediff/executor.h"
#include "nodediff/result.h"

namespace nodediff {

/// What a check tried.
struct Tried {
  /// Samples and variants.
  int sets = 0;
  /// Those with shapes that no set before them had.
  int shapes = 0;
  /// And the file as deployed.
  bool windows = false;
  int steps = 0;
};

/// The line that says what a pass is worth.
Remark coverage_of(const CandidateResult& result, const Tried& tried);

/// If the candidate fitted a narrower arithmetic that nobody asked its runtime for: which, and how to turn it off.
std::optional<Remark> default_arithmetic_of(const Spec& spec, const ExecutorTraits& traits,
                                            const CandidateResult& result);

}  // namespace nodediff
