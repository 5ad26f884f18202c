#pragma once

#include <memory>

#include "driver/candidates/candidates.h"
#include "driver/inputs/inputs.h"
#include "engine/attribution/program_trace.h"
#include "engine/evaluate/oracle.h"
#include "engine/evaluate/settings.h"
#include "executors/dump/placing.h"

namespace nodediff {

/// Judges tensors that are bound to the graph's.
Ledger check_stored(const Graph& graph, const Binding& tensors, const Values& inputs, const Oracle& oracle,
                    const CheckSettings& settings);

/// A candidate that ran elsewhere, with the inputs that it ran on: a dump, or the PyTorch module of an export.
class Recorded {
 public:
  /// Throws Error for a bad spec or file.
  Recorded(const Spec& spec, const Graph& graph, const CheckRequest& request, const CheckSettings& settings);

  /// Adds what this sample shows, if it has one. An export's samples all come with the first. `inputs` spares reading
  /// them again.
  void check(NamedCandidate& candidate, int number, const Values* inputs, const Oracle& oracle,
             const CheckSettings& settings);

  /// Null if the check was stopped before the inputs were found.
  std::shared_ptr<InputSource> source;

 private:
  std::vector<Binding> inputs_of_trace() const;
  Ledger check_dump(int number, const Values& inputs, const Oracle& oracle, const CheckSettings& settings);

  const Graph& graph_;
  std::vector<Binding> tensors_;
  /// By run.
  std::vector<dump::Placed> placed_inputs_;
  std::optional<ProgramTrace> trace_;
};

}  // namespace nodediff
