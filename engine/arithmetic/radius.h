#pragma once

#include <functional>
#include <span>

#include "engine/evaluate/oracle.h"

// A shadow moves a value by one standard deviation, and a candidate may move it by 8. Multiplying what the shadow gives
// by 8 is right only where operators are linear. Any other is asked what it gives within that radius.

namespace nodediff {

/// For an operator that makes a choice: moves each operand as far as its radius goes, so that the choice turns wherever
/// it can. That is one way (direction 1), the other (-1), or at random. An operand that is certain has no radius.
void flip(const Node& node, Values& operands, std::span<const Tensor> radii, int direction, std::uint64_t seed);

/// Whether `within_range` applies to it.
bool is_curved(const Node& node);

/// A shadow's result of an elementwise operator, where it tells too little of the operator's range: moved by an eighth
/// of the farthest that the operands' radii lead, or to NaN, for any value, where they hold a pole or leave the domain.
Tensor within_range(const Oracle& oracle, const Node& node, const Values& right_operands, const Values& operands,
                    const Tensor& result);

}  // namespace nodediff
