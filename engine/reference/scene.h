#pragma once

#include <map>

#include "engine/analysis/structure.h"
#include "engine/reference/reference.h"
#include "engine/reference/settings.h"

namespace nodediff {

class Deployment;

/// A graph with right values for one set of inputs.
struct Scene {
  const Graph& graph;
  const Structure& structure;
  Reference& reference;
  const CheckSettings& settings;
  /// If set, windows are loaded as deployed; if `warm` too, they are judged after its earlier runs.
  const Deployment* deployment = nullptr;
  bool warm = false;

  bool is_step(NodeId node) const {
    const std::vector<ValueId>& inputs = graph.nodes[node].inputs;
    return !inputs.empty() && inputs[0] != kAbsent && structure.is_step(node, reference.dtype(inputs[0]));
  }
};

/// What is known of how a candidate rounds.
struct Conditions {
  Arithmetic arithmetic;
  /// Nodes whose sums passed on appeal, and how much more noise their shadows need for it.
  std::map<NodeId, double> gains;
  /// The values were recorded: no node pass has seen the sums, and a half may have been rounded only for the record.
  bool recorded = false;
  /// They may have been through text.
  bool printed = false;
  /// No legal algorithm excuses it.
  bool strict = false;
  /// The legal algorithms whose errors its shadows make too, one bit for each.
  unsigned algorithms = 0;

  bool operator==(const Conditions&) const = default;
};

}  // namespace nodediff
