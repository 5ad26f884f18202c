#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "engine/support/parallel.h"
#include "executors/cuda/host/tensor_cores.h"

namespace nodediff::cuda {
namespace {

using Exponent = std::int16_t;
constexpr Index kRows = TensorCores::kRows;

/// The bits that a term keeps below the largest exponent of its step.
constexpr int kKeptBits = 25;

/// These stand for the exponents of zero and of what is not finite. They survive the addition of any other.
constexpr Exponent kZeroExponent = -2000;
constexpr Exponent kNonFiniteExponent = 8000;

/// Between these exponents a step's unit and its reciprocal are normal in float32, a product that underflows is below
/// the unit, and no sum of up to 2^31 products overflows.
constexpr Exponent kLowestFastExponent = -100;
constexpr Exponent kHighestFastExponent = 90;

/// The most units that a step's products may sum to, if an int32 is to hold the running sum too, rounded up to float32.
constexpr std::int32_t kMostUnits = std::numeric_limits<std::int32_t>::max() - (2 << kKeptBits) - 256;

inline int exponent_field(float value) { return static_cast<int>(std::bit_cast<std::uint32_t>(value) >> 23U & 0xffU); }

/// A subnormal has the exponent of its type's smallest normal number, `lowest`.
inline Exponent exponent_of(float value, int lowest) {
  const int field = exponent_field(value);
  return static_cast<Exponent>(value == 0      ? kZeroExponent
                               : field == 0xff ? kNonFiniteExponent
                                               : std::max(field - 127, lowest));
}

inline float power_of_two(int exponent) { return std::bit_cast<float>((exponent + 127) << 23); }

/// The float32 next to `rounded` on the side of zero, if it had been rounded away from zero.
inline float undo_rounding(float rounded, bool away) {
  return std::bit_cast<float>(std::bit_cast<std::int32_t>(rounded) - (away ? 1 : 0));
}

NODEDIFF_VECTORISED void round_to_tf32(float* values, Index count) {
  for (Index i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<std::uint32_t>(values[i]);
    const std::uint32_t nearest_even = (bits + 0xfffU + (bits >> 13U & 1U)) & ~0x1fffU;
    values[i] = std::bit_cast<float>(exponent_field(values[i]) == 0xff ? bits : nearest_even);
  }
}

/// Returns the highest.
NODEDIFF_VECTORISED Exponent find_exponents(const float* values, Exponent* exponents, Index count, int lowest) {
  Exponent highest = kZeroExponent;
  for (Index i = 0; i < count; ++i) {
    exponents[i] = exponent_of(values[i], lowest);
    highest = std::max(highest, exponents[i]);
  }
  return highest;
}

/// The factors of kRows sums: `rows` is [depth, kRows] and `column` is [depth].
struct Factors {
  const float* rows;
  const Exponent* row_exponents;
  const float* column;
  const Exponent* column_exponents;
  Index depth;
  Index step;
};

/// One sum, for any operands.
float plain_sum(const Factors& f, Index row) {
  const auto product = [&](Index p) { return double{f.rows[p * kRows + row]} * f.column[p]; };
  float sum = 0;
  for (Index first = 0; first < f.depth && !std::isnan(sum); first += f.step) {
    int largest = exponent_of(sum, -126);
    double exact = sum;
    for (Index p = first; p < first + f.step; ++p) {
      largest = std::max(largest, f.row_exponents[p * kRows + row] + f.column_exponents[p]);
      exact += product(p);
    }
    if (!std::isfinite(exact) || largest < kZeroExponent / 2) {
      sum = static_cast<float>(exact);
      continue;
    }
    const double per_unit = std::ldexp(1.0, kKeptBits - largest);
    auto units = static_cast<std::int64_t>(sum * per_unit);
    for (Index p = first; p < first + f.step; ++p) units += static_cast<std::int64_t>(product(p) * per_unit);
    const double total = static_cast<double>(units) / per_unit;
    sum = static_cast<float>(total);
    // Only what lies past the last binade stays infinite.
    if (std::abs(total) < 0x1p128) sum = undo_rounding(sum, std::abs(sum) > std::abs(total));
  }
  return sum;
}

/// The same in float32 and int32, for products up to kHighestFastExponent. Gives NaN where those types fall short.
NODEDIFF_VECTORISED TensorCores::Sums fast_sums(const Factors& f) {
  TensorCores::Sums sums{};
  std::int32_t failed[kRows]{};
  for (Index first = 0; first < f.depth; first += f.step) {
    Exponent largest[kRows];
    std::ranges::fill(largest, kZeroExponent);
    for (Index p = first; p < first + f.step; ++p) {
      for (Index i = 0; i < kRows; ++i) {
        largest[i] =
            std::max(largest[i], static_cast<Exponent>(f.row_exponents[p * kRows + i] + f.column_exponents[p]));
      }
    }
    float per_unit[kRows];
    float unit[kRows];
    for (Index i = 0; i < kRows; ++i) {
      const int exponent = std::max<int>(largest[i], sums[i] == 0 ? kZeroExponent : exponent_field(sums[i]) - 127);
      failed[i] |= static_cast<int>(exponent > kZeroExponent / 2 && exponent < kLowestFastExponent);
      const int unit_exponent = std::max<int>(exponent, kLowestFastExponent) - kKeptBits;
      per_unit[i] = power_of_two(-unit_exponent);
      unit[i] = power_of_two(unit_exponent);
    }
    std::int32_t units[kRows]{};
    for (Index p = first; p < first + f.step; ++p) {
      for (Index i = 0; i < kRows; ++i) {
        units[i] += static_cast<std::int32_t>(f.rows[p * kRows + i] * f.column[p] * per_unit[i]);
      }
    }
    for (Index i = 0; i < kRows; ++i) {
      const bool fits = std::abs(units[i]) <= kMostUnits;
      failed[i] |= static_cast<int>(!fits);
      const std::int32_t total = (fits ? units[i] : 0) + static_cast<std::int32_t>(sums[i] * per_unit[i]);
      const auto rounded = static_cast<float>(total);
      sums[i] = undo_rounding(rounded, std::abs(static_cast<std::int32_t>(rounded)) > std::abs(total)) * unit[i];
    }
  }
  for (Index i = 0; i < kRows; ++i) sums[i] = failed[i] != 0 ? std::numeric_limits<float>::quiet_NaN() : sums[i];
  return sums;
}

}  // namespace

TensorCores::Operands TensorCores::load(std::vector<float> values) const {
  const Index count = std::ssize(values);
  if (dtype_ == DType::Float32) round_to_tf32(values.data(), count);
  std::vector<Exponent> exponents(count);
  const Exponent highest =
      find_exponents(values.data(), exponents.data(), count, dtype_ == DType::Float16 ? -14 : -126);
  return {std::move(values), std::move(exponents), highest};
}

TensorCores::Sums TensorCores::multiply(const Operands& rows, const Operands& columns, Index column) const {
  const Index depth = std::ssize(rows.values) / kRows;
  const Factors factors{.rows = rows.values.data(),
                        .row_exponents = rows.exponents.data(),
                        .column = &columns.values[column * depth],
                        .column_exponents = &columns.exponents[column * depth],
                        .depth = depth,
                        .step = step()};
  const bool fast = rows.highest_exponent + columns.highest_exponent <= kHighestFastExponent;
  Sums sums = fast ? fast_sums(factors) : Sums{};
  for (Index i = 0; i < kRows; ++i) {
    if (!fast || std::isnan(sums[i])) sums[i] = plain_sum(factors, i);
  }
  return sums;
}

}  // namespace nodediff::cuda
