#pragma once

#include <span>

#include "nodediff/graph.h"

// A test for equality turns at a single point, which noise never hits. A kernel may: Sigmoid(-20) can be exactly 0.

namespace nodediff {

/// Whether the node compares its two operands, or its one operand and zero, for equality.
bool tests_equality(const Node& node);

/// The first operand of such a node, moved so that the test turns wherever the operands can reach that far: only to
/// equal (direction 1), only to unequal (-1), or both ways (0). An operand that is certain has an empty reach.
Tensor tipped_for_equality(const Node& node, const Values& operands, std::span<const Tensor> reaches, int direction);

}  // namespace nodediff
