#pragma once

#include <functional>
#include <span>
#include <unordered_map>

#include "engine/evaluate/oracle.h"

namespace nodediff {

using Edges = std::unordered_map<ValueId, Value>;
using Lookup = std::function<Value(ValueId edge)>;
/// Takes one value per input of the node, and gives one per output. It may leave any out, or give none at all.
using NodeHook = std::function<Values(NodeId node, const Values& operands)>;

/// Evaluates the sorted nodes in turn with `hook`, and gives the `wanted` edges. Any other value is let go after its
/// last reader among the nodes.
///
/// An edge has its value in `given`; or else the one that the hook made; or else that of `outside`, which by default
/// knows the graph's constants.
Values walk(const Graph& graph, std::span<const NodeId> nodes, Edges given, std::span<const ValueId> wanted,
            const NodeHook& hook, const Lookup& outside = {});

/// Each of the edges with its value, but for those that are absent.
Edges edges_with(std::span<const ValueId> edges, std::span<const Value> values);

/// The plainest hook's work. Throws Unsupported where the oracle lacks the node, and InvalidInputs where it rejects
/// these operands.
Values right_outputs(const Oracle& oracle, const Node& node, const Values& operands,
                     const Rounding& rounding = {.values_only = true});

}  // namespace nodediff
