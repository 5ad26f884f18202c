#pragma once

#include <span>

#include "nodediff/graph.h"

namespace nodediff {

/// The arithmetic of one run of a node, without its bodies: multiply-adds for a product, else one per element.
double work_of(const Node& node, std::span<const Value> inputs, std::span<const Value> outputs);

}  // namespace nodediff
