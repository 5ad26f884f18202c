#pragma once

#include <set>
#include <string>

#include "engine/evaluate/oracle.h"
#include "nodediff/result.h"

namespace nodediff {

/// An oracle that also runs the bodies which a check has not reached, on the values that their nodes are given. A body
/// that it rejects those values for, or that a constant rules out, is not run. No node's own result changes.
class ForcedBranches final : public Oracle {
 public:
  ForcedBranches(const Graph& graph, const Oracle& oracle, std::span<const CandidateResult* const> so_far);

  bool has_work() const { return !owners_.empty(); }
  Result<Expected> evaluate(const Node& node, std::span<const Value> inputs, const Rounding& rounding) const override;

 private:
  /// Gives whether the graph has such a body, at any depth.
  bool find_unreached(const Graph& graph, const std::set<std::string>& reached);

  const Oracle& oracle_;
  std::set<const Node*> owners_;
};

}  // namespace nodediff
