#pragma once

#include <string>
#include <vector>

#include "engine/reference/scene.h"

namespace nodediff {

/// Tests whether narrower arithmetic in these nodes explains a wrong tensor. Gives the words for it, with the flag
/// that accepts it, or nothing.
std::string explain_precision(const Scene& scene, const Conditions& conditions, const std::vector<NodeId>& nodes,
                              ValueId edge, const Tensor& actual);

}  // namespace nodediff
