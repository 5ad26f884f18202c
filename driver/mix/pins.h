#pragma once

#include <span>
#include <string>
#include <unordered_set>

#include "nodediff/graph.h"

namespace nodediff::mix_precision {

using Pins = std::unordered_set<const Node*>;

/// The nodes that --keep names, with all that lie in their bodies. A pattern is an operator, or a node's name in which
/// `*` stands for any text. Throws Error for one that matches nothing.
Pins pinned_nodes(const Graph& graph, std::span<const std::string> patterns);

}  // namespace nodediff::mix_precision
