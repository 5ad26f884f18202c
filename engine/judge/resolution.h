#pragma once

#include <optional>

#include "engine/judge/compare.h"

namespace nodediff {

/// The smallest gain that some element's bound would have shown, and at most 1. Nothing where the value is not real, or
/// is all zeros.
std::optional<double> resolution_of_elements(const Judge& judge);
/// The RMS error over the signal that would have failed, however it is spread, and at most 1.
std::optional<double> resolution_of_noise(const Judge& judge);

}  // namespace nodediff
