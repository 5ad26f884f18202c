#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_set>

#include "engine/ir/ops/quantize.h"
#include "engine/trial/question.h"

namespace nodediff {

/// Runs a window on the reference with some of its losses taken away or made larger, to see what each one does.
class Rehearsal {
 public:
  /// What the quantisers of activations give back. The lower end of a range that starts at zero may be a Relu.
  enum class Refund { Nothing, Rounding, AllButRelu, All };
  /// Which codes and half-precision values move to a neighbour at random. That is √12 times the RMS of rounding.
  enum class Nudge { Nothing, Weights, All };

  struct Variant {
    /// With any refund, half-precision values are carried unrounded too.
    Refund refund = Refund::Nothing;
    Nudge nudge = Nudge::Nothing;
    std::uint64_t seed = 0;
    /// Values that stand in for those of some edges.
    std::map<ValueId, Tensor> replaced;
    /// This node hands on its varying input as it is.
    NodeId skipped = kAbsent;
  };
  using Observer = std::function<void(const Node& node, const Values& operands, const Values& results)>;

  /// Both must outlive it.
  Rehearsal(const Oracle& oracle, const Evidence& evidence);

  /// One value per output. Throws Unsupported where the reference cannot run a node.
  Values run(const Variant& variant, const Observer& observer = {}) const;
  /// It is made from constants alone.
  bool is_fixed(ValueId edge) const { return fixed_.contains(edge); }
  /// Whether nudges reach all the codes that the window's nodes read.
  bool is_modelled() const;
  /// Whether the node rounds activations in a way that no refund undoes.
  bool hides_rounding(const Node& node) const;

  /// Takes the codes, their scale and perhaps their zero point.
  Tensor dequantised(op::Granularity granularity, const Values& operands) const;

 private:
  Values evaluate(const Node& node, const Values& operands, const Rounding& rounding) const;
  Tensor refund_of(const Node& quantize, Values operands, const Tensor& codes, Refund refund) const;

  const Oracle& oracle_;
  const Evidence& evidence_;
  const Graph& graph_;
  std::unordered_set<ValueId> fixed_;
};

}  // namespace nodediff
