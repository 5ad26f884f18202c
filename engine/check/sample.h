#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/trial/ledger.h"
#include "engine/trial/recorded.h"

// The ways into the engine. Each takes one value per input of the graph.

namespace nodediff {

/// A run of the whole model at this resolution stands for a check of its nodes on other inputs. Faults of shapes, such
/// as a tail that is skipped or a batch item that is confused, are far larger.
inline constexpr double kFineResolution = 0.02;

struct SampleResult {
  /// One per executor.
  std::vector<Ledger> candidates;
  std::vector<std::string> warnings;
  /// Why the model itself is of no use on these inputs, if it is not.
  std::optional<std::string> dead;
};

/// What a check is told beyond one sample's inputs.
struct SampleOptions {
  /// The executors run this copy in place of the graph.
  const Graph* converted = nullptr;
  /// The inputs of the runs that a loaded model makes before this one. Without any, they are made from its own.
  std::vector<Values> earlier;
  /// If false, the model's file is run once, and only if no node is bypassed.
  bool deployed = true;
  /// False for inputs that nodediff adds to the samples. They get no earlier runs, and only their faults count.
  bool repeated = true;
  /// Every node has been checked on other inputs. If the file passes at a fine resolution, only bodies are checked.
  bool brief = false;
  /// None, or one per executor: the ledger that the result will be added to.
  std::vector<const Ledger*> so_far;
};

/// The executor as it runs the graph, or the converted copy if there is one.
std::unique_ptr<Source> source_for(Executor& executor, const Graph& graph, const Graph* converted,
                                   const CheckSettings& settings);

/// Checks executors on one set of inputs. Throws InvalidInputs if the reference rejects them.
SampleResult check_sample(const Graph& graph, const Values& inputs, const Oracle& oracle,
                          std::span<Executor* const> executors, const CheckSettings& settings,
                          const SampleOptions& options = {});

struct CopyStudy {
  /// The original's edge for edges of the copy.
  std::map<ValueId, ValueId> pairs;
  Ledger ledger;
  std::vector<Remark> advice;
};

/// Runs each stretch of a converted copy, and ranks their losses in so many passes.
CopyStudy study_copy(const Graph& graph, const Graph& converted, const Values& inputs, const Oracle& oracle,
                     Executor& executor, const CheckSettings& settings, int passes);

/// Whether a result lacks some nodes of the graph's bodies.
bool has_unreached_branches(const Graph& graph, const CandidateResult& result);

/// Judges recorded tensors, each from the nearest recorded ones before it.
Ledger check_recording(const Graph& graph, const Values& inputs, const Oracle& oracle, RecordedSource& source,
                       const CheckSettings& settings);

}  // namespace nodediff
