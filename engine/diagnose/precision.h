#pragma once

#include <optional>
#include <vector>

#include "engine/reference/scene.h"
#include "nodediff/result.h"

namespace nodediff {

/// Tests whether narrower arithmetic in these nodes explains a wrong tensor. Gives that diagnosis, with the flag
/// that accepts it, or nothing.
std::optional<Remark> explain_precision(const Scene& scene, const Conditions& conditions,
                                        const std::vector<NodeId>& nodes, ValueId edge, const Tensor& actual);

}  // namespace nodediff
