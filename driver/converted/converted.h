#pragma once

#include <span>

#include "engine/search/check.h"

namespace nodediff {

/// The original, with the dimensions of its inputs fixed wherever the converted model fixes them. Throws Error unless
/// its inputs can feed the converted model, and the two have an output in common.
std::shared_ptr<const Graph> fitted_to(const Graph& original, const Graph& converted);

/// Runs each stretch of a converted copy on the reference's values, and judges it against the original. Otherwise it
/// is like `check_sample`.
SampleResult check_converted(const Graph& original, const Graph& converted, const Values& inputs, const Oracle& oracle,
                             std::span<Executor* const> executors, const CheckSettings& settings);

}  // namespace nodediff
