#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/evaluate/context.h"

namespace nodediff {

/// Watches the reference's values for those that could hide any fault: all NaN, or all zeros up to an output.
class Blindness {
 public:
  explicit Blindness(const Structure& structure) : structure_(structure), states_(structure.graph.edges.size()) {}

  /// Thread-safe, for different nodes.
  void see(NodeId node, const Values& inputs, const Values& outputs);

  /// The nodes that were fed such values by another node, and gave such values.
  std::vector<NodeId> blind_nodes() const;
  /// What a user should know first: why the model itself is of no use on these inputs, and what to run next.
  std::optional<std::string> why_dead() const;
  std::vector<std::string> warnings() const;

 private:
  enum class State : char { Alive, Zeros, Nan };

  bool has_output(NodeId node, State state) const;
  bool is_fed(NodeId node, State state) const;

  const Structure& structure_;
  std::vector<State> states_;
  /// The nodes that make NaN or infinity from finite values, and among them those that overflow a half type.
  std::set<NodeId> nonfinite_;
  std::set<NodeId> overflowing_;
  std::set<NodeId> training_;
  std::mutex mutex_;
};

/// Sums that are under this share of their terms' norm have cancelled.
inline constexpr double kCancelled = 1.0 / 16;

/// Whether the edge holds sums that cancel, both in the reference and in what is `given` for it. No gain can show in
/// those, but a wrong or missing term would have kept them from cancelling.
bool cancels(const Context& context, ValueId edge, const Value& given);

}  // namespace nodediff
