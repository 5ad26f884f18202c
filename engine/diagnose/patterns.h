#pragma once

#include <optional>
#include <span>

#include "engine/judge/compare.h"

// Tests of what is wrong with a tensor. Each gives a diagnosis, or nothing where no test holds.

namespace nodediff {

/// What was done to the values as a whole: zeroed, overflowed, scaled, offset, transposed or shifted.
std::optional<Remark> transformation(const Judge& judge, const Tensor& actual, std::span<const ElementError> wrong);

/// Where the wrong elements lie: in one batch item or channel, at the border, or in the tail.
std::optional<Remark> confinement(const Shape& shape, std::span<const ElementError> wrong);

}  // namespace nodediff
