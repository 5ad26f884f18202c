#pragma once

#include "engine/trial/trial.h"
#include "importers/synthesis/sketch.h"

namespace nodediff::hunt {

using synthesis::Sketch;

/// What one run of a whole sketch shows.
struct Probe {
  Trial::Outcome outcome = Trial::Outcome::Passed;
  /// For one that did not pass.
  FindingKind kind = FindingKind::Values;
  /// Error over budget; infinite where there is no such figure.
  double score = 0;
  bool timed_out = false;
  /// Those that gave a faulty result, where the executor names them.
  std::vector<std::string> kernels;
};

/// A full check, with the graph that its evidence points into.
struct Examination {
  std::shared_ptr<const Graph> graph;
  CandidateResult result;
};

/// Puts sketches to one executor.
class Examiner {
 public:
  Examiner(Executor& executor, const CheckSettings& settings) : executor_(executor), settings_(settings) {}

  Probe probe(const Sketch& sketch) const;
  /// Finds the nodes to blame for what a probe has `seen`.
  Examination examine(const Sketch& sketch, const Probe& seen) const;
  bool compiles() const { return executor_.traits().compiles; }

 private:
  Executor& executor_;
  const CheckSettings& settings_;
};

/// The whole sketch with its inputs and right outputs.
Evidence evidence_of(const Sketch& sketch, const Graph& graph);

}  // namespace nodediff::hunt
