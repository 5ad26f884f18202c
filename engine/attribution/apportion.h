#pragma once

#include <optional>
#include <span>

#include "engine/search/reduce.h"

// Finds how much noise each of many items causes, with fewer measurements than there are items.

namespace nodediff {

/// Noise is a power, relative to the signal's. That of independent items adds up.
using NoiseOf = std::function<double(const Items&)>;

/// The noise of an SQNR, and back. No SQNR is no noise, and the noise of lost outputs is finite, so that it can be
/// shared.
double noise_of(std::optional<double> decibels);
std::optional<double> decibels_of_noise(double noise);

/// Measures neighbours together, and halves the noisiest group until so many measurements are made. The members of a
/// group share its noise as their `guesses` do.
std::vector<double> apportion(std::span<const double> guesses, const NoiseOf& measure, int measurements);

}  // namespace nodediff
