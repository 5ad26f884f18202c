#pragma once

#include <vector>

#include "nodediff/graph.h"

namespace nodediff::mix_precision {

/// By node, whether it computes a normalisation's statistics: from a square, through a sum or mean, to the root.
/// Squares leave float16 at values of 256, so no headroom over a few samples makes them safe. Where the epsilon is too
/// small for float16 to hold its root, the division by that root counts too.
std::vector<bool> normalisation_statistics(const Graph& graph);

}  // namespace nodediff::mix_precision
