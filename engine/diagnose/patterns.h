#pragma once

#include <span>
#include <string>

#include "engine/judge/compare.h"

// Tests of what is wrong with a tensor. Each gives a few words, or nothing where no test holds.

namespace nodediff {

/// What was done to the values as a whole: zeroed, overflowed, scaled, offset, transposed or shifted.
std::string transformation(const Judge& judge, const Tensor& actual, std::span<const Ruling> wrong);

/// Where the wrong elements lie: in one batch item or channel, at the border, or in the tail.
std::string confinement(const Shape& shape, std::span<const Ruling> wrong);

}  // namespace nodediff
