#pragma once

#include <memory>
#include <vector>

#include "engine/judge/judgement.h"
#include "engine/reference/scene.h"

namespace nodediff {

/// Judges the outputs of one node that was given the reference's inputs. Thread-safe.
class NodeJudge {
 public:
  NodeJudge(const Scene& scene, NodeId node, Expected expected, Conditions conditions);

  /// Takes one value per output of the node. An absent one is not judged.
  Judgement judge(const Values& actual) const;

 private:
  Overall overall_test(std::size_t output) const;
  bool needs_shadows(const Values& actual) const;
  std::optional<Judgement> by_misplaced_input(const Value& actual, unsigned algorithm) const;
  std::optional<Judgement> by_legal_algorithm(const Value& actual) const;
  Values in_reference_order(const Values& actual) const;

  Scene scene_;
  NodeId id_;
  const Node& node_;
  Expected expected_;
  Conditions conditions_;
  std::optional<Tolerance> tolerance_;
  std::vector<std::shared_ptr<const Judge>> judges_;
};

}  // namespace nodediff
