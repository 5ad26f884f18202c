#include "engine/reference/budget.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/ir/elements.h"
#include "engine/reference/accumulator.h"
#include "engine/reference/sum_weights.h"
#include "engine/support/parallel.h"

namespace nodediff {
namespace {

/// The unit roundoff of float16 in units of float32's.
constexpr double kHalfUnits = 0x1p13;
/// How much more another order of summation may err than the two that were tried.
constexpr double kOtherOrders = 3;

NODEDIFF_VECTORISED void add_sum_scales(SumWeights weights, std::span<const double> values, const float* squares,
                                        double* scales) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double known = squares != nullptr && squares[i] <= std::numeric_limits<float>::max() ? squares[i] : 0;
    const double variance = weights.on_value * values[i] * values[i] + weights.on_squares * known;
    scales[i] += std::max(variance < 1e300 ? std::sqrt(variance) : 0, weights.least * std::fabs(values[i]));
  }
}

NODEDIFF_VECTORISED void add_relative(double relative, double floor, std::span<const double> values, double* scales) {
  for (std::size_t i = 0; i < values.size(); ++i) scales[i] += relative * std::fabs(values[i]) + floor;
}

/// Whether the terms repeat so much, at the spacing of their partial sums, that their rounding errors line up.
bool repeats(const std::vector<double>& terms, double spacing) {
  std::vector<double> rounded;
  for (const double term : terms) {
    if (term != 0) rounded.push_back(std::nearbyint(term / spacing));
  }
  std::ranges::sort(rounded);
  const auto distinct = std::unique(rounded.begin(), rounded.end()) - rounded.begin();
  return 4 * distinct < std::ssize(rounded);
}

}  // namespace

double sum_scale(double count, double total, double squares, double bias) {
  const double result = total + bias;
  double variance = count * (total * total / 3 + squares / 2) / 3 + squares / 3 + total * total / 3;
  if (bias != 0) variance += count * bias * bias / 3 + result * result / 3;
  return std::sqrt(variance);
}

double appealed_scale(const Sum& sum, DType dtype, const Arithmetic& arithmetic) {
  // In units of the largest term, so that no square overflows or vanishes.
  double unit = std::fabs(sum.bias);
  for (const double term : sum.terms) {
    if (!std::isfinite(term)) return 0;
    unit = std::max(unit, std::fabs(term));
  }
  if (!std::isnormal(unit)) return 0;
  const double inverse = 1 / unit;
  const double bias = sum.bias * inverse;
  double total = 0;
  double squares = 0;
  double magnitudes = 0;
  for (const double term : sum.terms) {
    total += term * inverse;
    squares += (term * inverse) * (term * inverse);
    magnitudes += std::fabs(term * inverse);
  }

  // The partial sums, forward and backward, with the bias added first or last.
  double partial_squares = 0;
  double partial_magnitudes = 0;
  double largest = 0;
  for (const bool forward : {true, false}) {
    for (const double start : {0.0, bias}) {
      double partial = start;
      double these_squares = (total + bias) * (total + bias);
      double these_magnitudes = std::fabs(total + bias);
      for (std::size_t i = 0; i < sum.terms.size(); ++i) {
        const double term = sum.terms[forward ? i : sum.terms.size() - 1 - i];
        if (term == 0) continue;
        partial += term * inverse;
        these_squares += partial * partial;
        these_magnitudes += std::fabs(partial);
        largest = std::max(largest, std::fabs(partial));
      }
      partial_squares = std::max(partial_squares, these_squares);
      partial_magnitudes = std::max(partial_magnitudes, these_magnitudes);
      if (bias == 0) break;
    }
  }

  const DType accumulator = dtype == DType::Float64 ? dtype : DType::Float32;
  double scale = std::max(sum_scale(static_cast<double>(sum.terms.size()), total, squares, bias),
                          std::sqrt((partial_squares + squares) / 3));
  if (arithmetic.f16_accumulate && dtype != DType::Float64 && !arithmetic.truncating) {
    // At a half's spacing nearly all terms repeat, and the worst case would admit anything. So the sum is tried.
    const double farthest =
        std::max(add_in_half(sum, Order::Forward).farthest, add_in_half(sum, Order::Backward).farthest);
    const double tried = std::isfinite(farthest) ? kOtherOrders * farthest / (kSigmas * unit_of(dtype)) : 0;
    return std::max(scale * unit * kHalfUnits, tried);
  }
  // Rounding toward zero errs by up to 2 u, and always the same way.
  const double worst_case = (arithmetic.truncating ? 2 : 1) * (partial_magnitudes + magnitudes) / kSigmas;
  if (worst_case > scale && (arithmetic.truncating || repeats(sum.terms, spacing_of(accumulator, largest * unit))))
    scale = worst_case;
  return scale * unit * (arithmetic.f16_accumulate && dtype != DType::Float64 ? kHalfUnits : 1);
}

SumWeights sum_weights(const Budget& budget, const Arithmetic& arithmetic, bool estimate) {
  // However y splits into terms and bias, sum_scale's count (total^2 / 9 + bias^2 / 3) is at least count y^2 / 12.
  const auto count = static_cast<double>(budget.count);
  const double units = arithmetic.f16_accumulate ? kHalfUnits : 1;
  // A forward and a backward partial sum add up to y, so the worst case is at least count |y| / 8. Tensor cores
  // truncate once per block of terms, so a quarter of that bounds them and an eighth is typical.
  const double truncation = arithmetic.truncating ? count / kSigmas / (estimate ? 8 : 4) : 0;
  return {units * units * (count / 12 + 1.0 / 3),
          units * units * (count / 6 + 1.0 / 3) * (estimate ? budget.squares_factor : 1), truncation};
}

void fill_scales(const Budget& budget, const Arithmetic& arithmetic, bool estimate, std::int64_t begin,
                 std::span<const double> values, std::span<double> scales) {
  if (budget.scales) {
    read_reals(budget.scales, begin, scales);
  } else {
    std::ranges::fill(scales, 0.0);
  }
  if (budget.relative != 0 || budget.floor != 0) add_relative(budget.relative, budget.floor, values, scales.data());
  if (!budget.terms) return;
  const SumWeights weights = sum_weights(budget, arithmetic, estimate);
  add_sum_scales(weights, values, budget.squares ? budget.squares.span<const float>().data() + begin : nullptr,
                 scales.data());
}

}  // namespace nodediff
