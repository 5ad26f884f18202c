#pragma once

#include <span>

#include "nodediff/graph.h"

namespace nodediff {

/// With those of its bodies, and without Constant nodes.
std::int64_t count_nodes(const Graph& graph);

/// From so many bytes of weights on, a model is large: memory counts for more than a second.
inline constexpr std::size_t kLargeModel = std::size_t{256} << 20U;
/// Of its constants, without those of its bodies.
std::size_t bytes_of_weights(const Graph& graph);

/// The arithmetic of one run of a node, without its bodies: multiply-adds for a product, else one per element.
double work_of(const Node& node, std::span<const Value> inputs, std::span<const Value> outputs);

}  // namespace nodediff
