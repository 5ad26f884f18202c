#pragma once

#include "executors/faulty/faulty.h"

namespace nodediff::faulty {

/// A node's first output with the fault done to it. Throws Unsupported where the fault cannot apply to such a value.
Value damage(const Fault& fault, const Value& output);

/// What the node gives if its sums are kept in float16. Throws Unsupported if it has none.
Tensor accumulate_in_half(const Node& node, const Values& inputs);

}  // namespace nodediff::faulty
