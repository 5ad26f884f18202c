#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "engine/trial/ledger.h"
#include "engine/trial/trial.h"

namespace nodediff {

/// A fusion is a few nodes. A finding with more could not be narrowed.
inline constexpr std::size_t kLargestFusion = 64;

/// What it means that nodes which each load alone are refused together.
enum class Refusals {
  /// The model's file loads, so only the cut is to blame.
  Ignored,
  /// The file would be refused anyway, for a node that is refused alone.
  Unchecked,
  Findings,
};

/// The part of a ledger that takes the trials of one source, on one graph and one set of inputs. Different nodes may be
/// entered at the same time.
class SampleLedger {
 public:
  /// `unreached` is the reason for nodes of which nothing is entered.
  SampleLedger(const Structure& structure, const CheckSettings& settings, const std::string& unreached = "");

  /// Enters a settled trial as the first word on its nodes. A fault is laid on those that are responsible.
  void enter(const Stretch& stretch);
  void enter(const Trial& trial) { enter({trial, trial.window().nodes, trial.finding()}); }
  /// For a fault in these nodes that no trial shows.
  void enter_fault(const std::vector<NodeId>& nodes, Finding finding);
  /// For nodes that ran within something that was judged, unless they have a verdict.
  void cover(const std::vector<NodeId>& nodes);
  /// Enters a concluded trial of nodes that have each passed already.
  void enter_together(const Trial& trial);
  /// Keeps windows from a fusion that has its finding on other inputs.
  void break_fusion(const std::vector<NodeId>& nodes);
  /// Enters what was found in one run of a body, which stands for the node that owns it.
  void enter_body(NodeId owner, Ledger found, std::int64_t iteration);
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

  /// The Constant nodes are dropped, and a body's nodes follow their owner.
  Ledger close(const Source* source = nullptr);

 private:
  void enter_pass(const Trial& trial);
  /// Records a finding, names these nodes in it and bypasses them.
  void blame(const std::vector<NodeId>& blamed, Finding finding);
  /// Those of a fusion's nodes that do its work.
  Members core_of(const std::vector<NodeId>& nodes) const;
  void enter_fusion(const std::vector<NodeId>& nodes, Finding finding);
  void bypass(NodeId node, bool usable);
  void call_blind(NodeId node, const std::string& reason);
  void note_arithmetic(const Judgement& judgement);
  void note_benign();
  void list_nodes();

  const Structure& structure_;
  const Graph& graph_;
  CheckSettings settings_;
  std::vector<NodeResult> nodes_;
  std::vector<char> bypassed_;
  std::vector<char> unusable_;
  Refusals refusals_ = Refusals::Unchecked;
  /// The nodes of each fused finding.
  std::vector<std::vector<NodeId>> fusions_;
  std::map<NodeId, Remark> benign_;
  /// By the node at which they are listed.
  std::multimap<NodeId, Finding> findings_;
  std::map<NodeId, Ledger> bodies_;
  std::vector<Remark> remarks_;
  Ledger rest_;
  std::vector<NodeId> refused_shapes_;
  std::size_t evidence_bytes_ = 0;
  std::atomic<bool> refused_alone_ = false;
  std::mutex mutex_;
};

/// A source, and what has been found of it so far.
struct Candidate {
  Source* source = nullptr;
  std::unique_ptr<SampleLedger> ledger;
  /// What other inputs have shown, if any have been checked.
  const Ledger* earlier = nullptr;
};

}  // namespace nodediff
