#pragma once

#include <vector>

#include "engine/diagnose/describe.h"
#include "engine/reference/scene.h"

namespace nodediff {

/// The approximation in these nodes that explains a wrong tensor, and under which it passes; or null.
const Allowance* explain_precision(const Scene& scene, const Conditions& conditions, const std::vector<NodeId>& nodes,
                                   ValueId edge, const Tensor& actual, const Symptoms& symptoms);

}  // namespace nodediff
