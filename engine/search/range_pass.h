#pragma once

#include <map>
#include <set>

#include "engine/trial/sample_ledger.h"

namespace nodediff {

/// Tries the nodes whose kernels treat large or small arguments apart: exponentials that overflow, activations with
/// tails, and normalisations whose epsilon shows. Each runs alone, on arguments that scaled inputs lead to, so one that
/// the model keeps in bounds is not blamed for what lies outside. Only the nodes before them are evaluated.
class RangePass {
 public:
  enum class Scale { Large, Small };

  RangePass(const Graph& graph, const Oracle& oracle, std::vector<Executor*> executors, CheckSettings settings);

  /// Whether inputs of this scale are worth a run of the reference.
  bool wants(Scale scale) const;
  /// One ledger per executor. It says nothing of the nodes unless it has a finding.
  std::vector<Ledger> run(const Values& inputs, Scale scale);

 private:
  struct Interval {
    double low = 0;
    double high = 0;
  };
  using Sources = std::vector<std::unique_ptr<Source>>;

  bool is_due(const Node& node, Scale scale) const;
  std::vector<Ledger> walk(const Graph& graph, const Values& inputs, const Sources& sources, Scale scale);
  /// Takes those that the model gave the node. Gives none if they would show nothing new.
  Values operands_to_try(const Node& node, Values operands, Scale scale);

  const Graph& graph_;
  const Oracle& oracle_;
  std::vector<Executor*> executors_;
  CheckSettings settings_;
  bool is_small_ = false;
  std::vector<Scale> passes_;
  std::set<std::pair<const Node*, Scale>> tried_;
  /// By function of one element, the arguments that it has been tried between.
  std::map<const Node*, Interval> spans_;
};

}  // namespace nodediff
