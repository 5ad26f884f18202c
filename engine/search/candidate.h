#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <semaphore>
#include <set>
#include <vector>

#include "engine/judge/compare.h"
#include "engine/reference/scene.h"
#include "nodediff/result.h"

namespace nodediff {

/// One executor under test on one graph, and what has been found so far. Different nodes' entries may be written at
/// the same time.
class Candidate {
 public:
  Candidate(Executor& tested, const Graph& graph, const CheckSettings& settings);

  /// Keeps to the executor's concurrency, and counts the run.
  Result<Outputs> run(const Window& window, std::span<const Value> inputs, std::span<const Value> constants);

  /// Records a finding, naming these nodes, and heals them.
  void blame(const std::vector<NodeId>& blamed, Finding finding);
  void leave_unchecked(NodeId node, const std::string& reason);
  void set_gain(NodeId node, double gain);
  void note(const std::string& words);
  /// The conditions under which shadows of these nodes stand for this candidate.
  Conditions conditions(std::span<const NodeId> within) const;

  Executor& executor;
  const ExecutorTraits traits;
  std::atomic<int> runs = 0;
  /// One per node of the graph.
  std::vector<NodeResult> nodes;
  /// Left out of all windows, which are fed the reference's values in their place.
  std::vector<char> healed;
  /// By their first node.
  std::map<NodeId, Finding> findings;
  /// What was found inside a node's bodies.
  std::map<NodeId, CandidateResult> inner;
  std::set<std::string> notes;
  std::string problem;

 private:
  const Graph& graph_;
  Conditions conditions_;
  std::counting_semaphore<> slots_;
  mutable std::mutex mutex_;
};

/// The finding for a run that failed or saw a memory fault, if it did. A refusal is none.
std::optional<Finding> finding_of_run(const Result<Outputs>& run);
/// Whether two runs on the same inputs gave the same answer, give or take last digits.
bool runs_agree(const Comparison& first, const Comparison& second);
void call_nondeterministic(Finding& finding);

/// A value's type without its shape, which is the candidate's to get right.
Type element_type_of(const Value& value);

void name_nodes(Finding& finding, const Graph& graph, std::span<const NodeId> nodes);
void record_figures(NodeResult& node, const Comparison& comparison);
/// Drops the Constant nodes, links each node to its producers and puts each body's nodes behind their owner.
CandidateResult assemble(const Graph& graph, std::vector<NodeResult> nodes, std::map<NodeId, Finding> findings,
                         std::map<NodeId, CandidateResult> inner);

}  // namespace nodediff
