#pragma once

#include <functional>
#include <map>
#include <span>

#include "engine/evaluate/node_arithmetic.h"
#include "nodediff/graph.h"
#include "nodediff/result.h"

namespace nodediff {

/// The parts of a finding that explain it, without those that make it one: its kind, nodes and error.
class Annotation {
  Finding& finding_;

 public:
  explicit Annotation(Finding& of) : finding_(of) {}
  void lead_with(Remark diagnosis) const;
  void end_with(Remark diagnosis) const;

  const Finding& finding = finding_;
  std::string& type = finding_.type;
  int& sample = finding_.sample;
  std::optional<int>& step = finding_.step;
  std::string& trigger = finding_.trigger;
  std::vector<InputSummary>& inputs = finding_.inputs;
  std::vector<Remark>& diagnoses = finding_.diagnoses;
  std::optional<Agreement>& effect = finding_.effect;
  std::string& group = finding_.group;
  std::string& pass = finding_.pass;
  std::string& reproduce = finding_.reproduce;
};

/// What is concluded of one candidate, over any number of samples. Only a ledger adds, changes or removes a finding or
/// a verdict. Trials are entered in a SampleLedger, which closes as one of these.
class Ledger {
 public:
  Ledger() = default;
  /// Goes on from a result that was stored, or that holds only names.
  explicit Ledger(CandidateResult result) : result_(std::move(result)) {}
  /// With every node of the graph unchecked.
  Ledger(const Graph& graph, const std::string& reason);

  const CandidateResult& result() const { return result_; }
  const std::vector<Finding>& findings() const { return result_.findings; }

  /// Each node keeps its worst verdict, and each fault one finding.
  void add_sample(Ledger sample, int number);
  /// The same for inputs that nodediff added itself. They can find faults and reach more nodes, but leave none
  /// unchecked.
  void add_variant(Ledger variant, int number);
  /// Lists another part's nodes and findings behind these. Its nodes' producers must lie within it.
  void append(Ledger part);
  /// For a fault of the model as a whole, which changes no node's verdict.
  void add(Finding finding) { result_.findings.push_back(std::move(finding)); }
  /// Takes out the findings that the user accepts, and gives them.
  std::vector<Finding> accept(const std::function<bool(const Finding&)>& is_accepted);
  /// Makes one finding of those that have the same group.
  void join_groups();
  /// For a pass that can find faults but vouches for no node.
  void drop_verdicts() { result_.nodes.clear(); }
  void drop_unchecked();

  // Where one listed node stands for several that were judged, as a PyTorch call does. They go by their positions.

  /// Gives each node the worst verdict of its parts. `owners` maps the positions of those that count to its own. With
  /// `alone`, the parts were judged together as that one node. Their findings are left to `blame`.
  void add_parts(const Ledger& parts, const std::map<std::size_t, std::size_t>& owners, bool alone);
  /// Records a finding, and names these nodes in it.
  void blame(std::span<const std::int32_t> positions, Finding finding);
  /// Takes back all findings, for one that a search has narrowed.
  void retract_findings();
  /// Unless it is blamed.
  void leave_unchecked(std::size_t position, const std::string& reason);

  std::vector<Annotation> annotations() { return {result_.findings.begin(), result_.findings.end()}; }
  /// Adds a remark with its words, unless there is one of that code.
  void note(Remark remark);
  std::vector<std::string>& notes() { return result_.notes; }
  std::vector<std::string>& warnings() { return result_.warnings; }
  std::string& problem() { return result_.problem; }
  std::string& version() { return result_.version; }
  std::vector<Agreement>& outputs() { return result_.outputs; }
  std::vector<StretchLoss>& losses() { return result_.losses; }
  /// How the nodes passed alone, on the first sample.
  Arithmetics& fitted() { return fitted_; }
  const Arithmetics& fitted() const { return fitted_; }
  void set_names(const CandidateResult& like);
  void count(int runs, int loads);

  Status status(bool allow_unchecked) const;
  /// With its status, and without the evidence, which would not outlive the graph.
  CandidateResult conclude(bool allow_unchecked) &&;

 private:
  friend class SampleLedger;

  CandidateResult result_;
  Arithmetics fitted_;
};

/// Which of a finding's nodes stands for it: the first that is no quantiser, if there is one. A weight's dequantiser
/// often lies at the very start of the graph.
std::size_t lead_of(const Finding& finding);
/// Keeps them sorted, and each once.
void add_names(std::vector<std::string>& all, const std::vector<std::string>& more);
/// Diverged outranks inconclusive, which outranks pass.
Status status_of(std::span<const CandidateResult> candidates);

}  // namespace nodediff
