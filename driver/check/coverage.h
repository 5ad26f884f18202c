#pragma once

#include "engine/evaluate/settings.h"
#include "engine/trial/ledger.h"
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

/// Notes what a pass is worth.
void note_coverage(const Tried& tried, const Tolerances& tolerances, Ledger& ledger);

/// Whether the result lacks the nodes of a branch or a loop because the inputs did not lead there. With `converted`,
/// a body may also be missing because it was judged only as a whole.
bool skips_a_body(const Graph& graph, const CandidateResult& result, const Graph* converted);

/// If the candidate fitted a narrower arithmetic that nobody asked its runtime for: which, and how to turn it off.
std::optional<Remark> default_arithmetic_of(const Spec& spec, const ExecutorTraits& traits,
                                            const CandidateResult& result);

}  // namespace nodediff
