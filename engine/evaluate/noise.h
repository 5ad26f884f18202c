#pragma once

#include <cstdint>

#include "engine/evaluate/budget.h"

namespace nodediff {

/// Moves each element of a fresh, dense, real tensor by gain u scale + relative |y|, with a random sign.
void add_noise(const Tensor& values, const Budget& budget, double gain, double relative, std::uint64_t seed);

}  // namespace nodediff
