#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/judge/window_judge.h"

namespace nodediff {

struct NodeVerdict {
  WindowVerdict outputs;
  /// Why a difference is benign.
  std::string reason;
  /// It passed only by a fixed tolerance or as another right result, so shadows cannot account for its error.
  bool beyond_budget = false;

  bool passed() const { return outputs.passed(); }
};

/// Judges the outputs of one node that was given the reference's inputs. Thread-safe.
class NodeJudge {
 public:
  NodeJudge(const Scene& scene, NodeId node, Values inputs, Expected expected, Conditions conditions);

  /// These take one value per output of the node. An absent one is not judged.
  NodeVerdict judge(const Values& actual);
  /// The finding for a failed verdict, without its nodes.
  Finding describe(const NodeVerdict& verdict, const Values& actual);

 private:
  bool needs_shadows() const;
  Values in_reference_order(const Values& actual) const;
  Scene local_scene();

  Scene scene_;
  NodeId id_;
  const Node& node_;
  Values inputs_;
  Expected expected_;
  Conditions conditions_;
  std::optional<Tolerance> tolerance_;
  std::vector<std::shared_ptr<const Judge>> judges_;
  std::once_flag filled_;
  Reference local_;
};

}  // namespace nodediff
