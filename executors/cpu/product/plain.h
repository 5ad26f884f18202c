#pragma once

#include <cstdint>

#include "engine/evaluate/budget.h"
#include "executors/cpu/product/multiplier.h"

// Single elements of a product, by plain loops. The tuned code is tested against them, and devices are held to them.

namespace nodediff::cpu {

/// The element at a row-major index of the result.
void terms_of(const Product& product, std::int64_t index, Sum& sum);

/// Computes a sample of the result again, which the seed chooses. Throws MachineTrouble, naming the device, if no order
/// of summation explains one of its elements.
void check_sample_of(const Product& product, const Pass& pass, std::uint64_t seed, const Multiplier& device);

}  // namespace nodediff::cpu
