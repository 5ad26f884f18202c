#pragma once

#include <optional>

#include "engine/analysis/structure.h"
#include "engine/evaluate/reference.h"
#include "engine/evaluate/settings.h"

namespace nodediff {

class Deployment;

/// A graph with right values for one set of inputs.
struct Context {
  const Graph& graph;
  const Structure& structure;
  Reference& reference;
  const CheckSettings& settings;
  /// If set, windows are loaded as deployed; if `warm` too, they are judged after its earlier runs.
  const Deployment* deployment = nullptr;
  bool warm = false;

  bool is_discretiser(NodeId node) const {
    const std::vector<ValueId>& inputs = graph.nodes[node].inputs;
    return !inputs.empty() && inputs[0] != kAbsent && structure.is_discretiser(node, reference.dtype(inputs[0]));
  }
};

/// What is known of how a candidate rounds.
struct Conditions {
  /// What the executor declares and the user allows.
  Arithmetic arithmetic;
  /// What its nodes have fitted, or are being tried with.
  Arithmetics fitted;
  /// No node pass has seen its nodes, so any of them may use any formula.
  bool unseen = false;
  /// The values were saved: a half may have been rounded only for the record.
  bool recorded = false;
  /// They may have been through text.
  bool printed = false;
  /// It uses no formula that errs more than the plain one.
  bool strict = false;
  /// The nodes are a converted copy's, and stand for an original in which no value is rounded to their types.
  std::optional<Clipping> converted;

  NodeArithmetic of(NodeId node) const { return arithmetic_of(fitted, node); }
  bool operator==(const Conditions&) const = default;
};

}  // namespace nodediff
