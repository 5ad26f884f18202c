#pragma once

#include <cstddef>
#include <optional>

#include "nodediff/graph.h"

// Next to a pole, an operand's rounding error can give any result, and no number of shadows measures that.

namespace nodediff {

/// The operand at some values of which the node's result is infinite, if there is one.
std::optional<std::size_t> operand_with_poles(const Node& node, const Values& operands);

/// Changes a fresh copy of that operand wherever 8 times its error reaches a pole, so that the result is infinitely
/// far from the right one: to NaN, or to the pole itself if the right result is NaN.
void void_near_poles(const Node& node, const Tensor& operand, const Tensor& right);

}  // namespace nodediff
