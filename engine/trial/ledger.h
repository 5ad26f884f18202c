#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "engine/trial/trial.h"

namespace nodediff {

/// What is concluded of one subject on one graph and one set of inputs: the only writer of verdicts, findings and
/// notes. Different nodes may be entered at the same time.
class Ledger {
 public:
  /// `unreached` is the reason for nodes of which nothing is entered.
  Ledger(const Structure& structure, const CheckSettings& settings, const std::string& unreached = "");

  /// Enters a settled trial as the first word on its nodes. A fault is laid on those `responsible`.
  void enter(Trial trial, const std::vector<NodeId>& responsible);
  void enter(const Trial& trial) { enter(trial, trial.window.nodes); }
  /// Enters a concluded trial of nodes that have each passed already.
  void enter_together(Trial trial);
  /// Enters what was found in one run of a body, which stands for the node that owns it.
  void enter_body(NodeId owner, CandidateResult found, std::int64_t iteration);
  /// Records a finding, names these nodes in it and heals them.
  void convict(const std::vector<NodeId>& blamed, Finding finding);
  void leave_unchecked(NodeId node, const std::string& reason);
  void add_drift(NodeId node, double drift);
  void set_losses(std::vector<StretchLoss> losses) { rest_.losses = std::move(losses); }
  /// Only the first of each code is kept.
  void note(Remark remark);

  Verdict verdict(NodeId node) const { return nodes_[node].verdict; }
  /// By node: left out of all windows, which are fed the reference's values in their place.
  const std::vector<char>& healed() const { return healed_; }
  bool has_findings() const { return !findings_.empty(); }
  /// Whether the node gives no values of the right form.
  bool gives_nothing(NodeId node) const;

  /// All but the label, spec and status. The Constant nodes are dropped, and a body's nodes follow their owner.
  CandidateResult close(const Subject* subject = nullptr);

 private:
  void acquit(const Trial& trial);
  void note_excuses();

  const Structure& structure_;
  const Graph& graph_;
  bool keep_evidence_;
  std::vector<NodeResult> nodes_;
  std::vector<char> healed_;
  std::map<NodeId, Remark> excuses_;
  /// By the node at which they are listed.
  std::multimap<NodeId, Finding> findings_;
  std::map<NodeId, CandidateResult> bodies_;
  CandidateResult rest_;
  std::mutex mutex_;
};

/// A subject, and what has been found of it so far.
struct Candidate {
  std::unique_ptr<Subject> subject;
  std::unique_ptr<Ledger> ledger;
};

/// Adds a later sample's result to those before it: each node keeps its worst verdict, and each fault one finding.
void merge_sample(CandidateResult& all, CandidateResult sample, int number);
/// Adds a remark with its words, unless the result has one of that code.
void add_remark(CandidateResult& result, Remark remark);
/// One entry per node that is not a Constant, linked to its producers.
std::vector<NodeResult> unchecked_nodes(const Graph& graph, const std::string& reason);

Status status_of(const CandidateResult& candidate, bool allow_unchecked);
/// Diverged outranks inconclusive, which outranks pass.
Status status_of(std::span<const CandidateResult> candidates);

}  // namespace nodediff
