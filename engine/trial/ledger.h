#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "engine/trial/trial.h"

namespace nodediff {

/// What it means that nodes which each load alone are refused together.
enum class Refusals {
  /// The model's file loads, so only the cut is to blame.
  Ignored,
  /// The file would be refused anyway, for a node that is refused alone.
  Unchecked,
  Findings,
};

/// What is concluded of one source on one graph and one set of inputs: the only writer of verdicts, findings and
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
  /// Records a finding, names these nodes in it and bypasses them.
  void convict(const std::vector<NodeId>& blamed, Finding finding);
  void leave_unchecked(NodeId node, const std::string& reason);
  /// For a node that passed on values which would have hidden any fault.
  void call_blind(NodeId node);
  void set_refusals(Refusals refusals);
  /// For a window that passed: arithmetic on shapes and constants that was refused alone was judged by its readers
  /// there.
  void cover_refused_shapes(const Window& passed);
  /// For a source that loads the model only without its arithmetic on shapes, which windows then leave out.
  void fold_shapes(const std::string& refusal);
  void add_drift(NodeId node, double drift);
  void set_losses(std::vector<StretchLoss> losses) { rest_.losses = std::move(losses); }
  /// Only the first of each code is kept.
  void note(Remark remark);

  Verdict verdict(NodeId node) const { return nodes_[node].verdict; }
  /// By node: left out of windows, which are fed the reference's values in their place.
  const std::vector<char>& bypassed() const { return bypassed_; }
  /// Those of them that no window can hold, since what they give is not even steadily wrong.
  const std::vector<char>& unusable() const { return unusable_; }
  bool counts_refusals() const { return refusals_ != Refusals::Ignored; }
  bool has_findings() const { return !findings_.empty(); }
  bool has_finding(FindingKind kind) const;
  bool has_finding_at(NodeId node) const { return findings_.contains(node); }
  bool has_refused_node() const { return refused_alone_; }
  /// Whether the node gives no values of the right form.
  bool gives_nothing(NodeId node) const;

  /// All but the label, spec and status. The Constant nodes are dropped, and a body's nodes follow their owner.
  CandidateResult close(const Source* source = nullptr);

 private:
  void acquit(const Trial& trial);
  void enter_fusion(const std::vector<NodeId>& nodes, Finding finding);
  void bypass(NodeId node, bool usable);
  void call_blind(NodeId node, const std::string& reason);
  void note_arithmetic(const Judgement& judgement);
  void note_excuses();

  const Structure& structure_;
  const Graph& graph_;
  bool keep_evidence_;
  Tolerances tolerances_;
  std::vector<NodeResult> nodes_;
  std::vector<char> bypassed_;
  std::vector<char> unusable_;
  Refusals refusals_ = Refusals::Unchecked;
  /// The nodes of each fused finding.
  std::vector<std::vector<NodeId>> fusions_;
  std::map<NodeId, Remark> excuses_;
  /// By the node at which they are listed.
  std::multimap<NodeId, Finding> findings_;
  std::map<NodeId, CandidateResult> bodies_;
  CandidateResult rest_;
  std::vector<NodeId> refused_shapes_;
  std::size_t evidence_bytes_ = 0;
  std::atomic<bool> refused_alone_ = false;
  std::mutex mutex_;
};

/// A source, and what has been found of it so far.
struct Candidate {
  std::unique_ptr<Source> source;
  std::unique_ptr<Ledger> ledger;
};

/// Adds a later sample's result to those before it: each node keeps its worst verdict, and each fault one finding.
void merge_sample(CandidateResult& all, CandidateResult sample, int number);
/// The same for inputs that nodediff added itself. They can find faults and reach more nodes, but leave none unchecked.
void merge_variant(CandidateResult& all, CandidateResult variant, int number);
/// Which of a finding's nodes stands for it: the first that is no quantiser, if there is one. A weight's dequantiser
/// often lies at the very start of the graph.
std::size_t lead_of(const Finding& finding);
/// It ran, on values which would have hidden any fault.
bool is_blind(const NodeResult& node);
/// Keeps them sorted, and each once.
void add_names(std::vector<std::string>& all, const std::vector<std::string>& more);
/// Adds a remark with its words, unless the result has one of that code.
void add_remark(CandidateResult& result, Remark remark);
/// One entry per node that is not a Constant, linked to its producers.
std::vector<NodeResult> unchecked_nodes(const Graph& graph, const std::string& reason);

Status status_of(const CandidateResult& candidate, bool allow_unchecked);
/// Diverged outranks inconclusive, which outranks pass.
Status status_of(std::span<const CandidateResult> candidates);

}  // namespace nodediff
