#pragma once

#include <cstdint>

#include "engine/judge/device.h"

namespace nodediff {

/// What a DeviceJudge must give, by a plain loop on the host. `tolerance` serves a target that allows nothing.
Screening screen_on_host(const Tensor& actual, const Target& target, double tolerance = 0);

/// One tolerance for a whole tensor, where there is no graph to go by: what rounding to `compute`, and
/// `accumulations` additions in `accumulate`, can explain among values of at most this magnitude.
double derived_tolerance(DType compute, DType accumulate, std::int64_t accumulations, double largest);

}  // namespace nodediff
