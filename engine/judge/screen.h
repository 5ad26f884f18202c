#pragma once

#include <cstdint>

#include "engine/judge/criterion.h"
#include "engine/judge/device.h"

// A screen is the quick pass over a tensor. It holds elements to a lower bound of what they are allowed, so those that
// miss it are only suspects.

namespace nodediff {

/// For dense tensors of one type and shape. Lists all suspects in order, with their values if they are real, and leaves
/// out the figures of `actual` alone.
Screening screen(const Tensor& actual, const Tensor& expected, const Criterion& criterion);

/// The bound for each element of a real tensor narrower than float64, as Float32.
Tensor lower_bounds(const Tensor& expected, const Criterion& criterion);

/// What a DeviceJudge must give, by a plain loop on the host. `tolerance` serves a target that allows nothing.
Screening screen_on_host(const Tensor& actual, const Target& target, double tolerance = 0);

/// One tolerance for a whole tensor, where there is no graph to go by: what rounding to `compute`, and
/// `accumulations` additions in `accumulate`, can explain among values of at most this magnitude.
double derived_tolerance(DType compute, DType accumulate, std::int64_t accumulations, double largest);

}  // namespace nodediff
