#pragma once

#include "engine/evaluate/oracle.h"

namespace nodediff {

/// The oracle for a graph that is held to a program with one right answer. What the specification leaves open must come
/// out as the reference has it, and a row that a mask hides whole is as even as rounding makes it on both sides.
class SingleAnswerOracle final : public Oracle {
 public:
  explicit SingleAnswerOracle(const Oracle& oracle) : oracle_(oracle) {}

  Result<Expected> evaluate(const Node& node, std::span<const Value> inputs, const Rounding& asked) const override;
  /// Whether the specification leaves any element of the node's results open.
  bool leaves_open(const Node& node, std::span<const Value> inputs) const;

 private:
  const Oracle& oracle_;
};

}  // namespace nodediff
