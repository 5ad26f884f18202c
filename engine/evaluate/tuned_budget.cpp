#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/evaluate/budget.h"
#include "engine/evaluate/chunks.h"
#include "engine/ir/statistics.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

/// The factor goes into each part, since in float32 their sum could overflow without it.
template <class T>
NODEDIFF_VECTORISED void fill(const Budget& budget, std::int64_t begin, std::span<const T> values, std::span<T> scales,
                              double factor) {
  const auto narrow = [](double value) {
    return static_cast<T>(std::min<double>(value, std::numeric_limits<T>::max()));
  };
  const auto count = static_cast<double>(budget.count);
  // An H100 shrinks a sum of positive terms by count u / 8, and scatters one of signed terms by count u / 50 of their
  // norm.
  const double cut = budget.terms && budget.accumulator == Accumulator::TensorCore ? count / kSigmas : 0;
  const T on_scale = narrow(factor);
  const T floor = narrow(factor * budget.floor);
  const T relative = narrow(factor * (budget.relative + cut / 8));
  const bool listed = static_cast<bool>(budget.scales);
  if (listed) read_chunk(budget.scales, begin, scales);
  for (std::size_t i = 0; i < values.size(); ++i)
    scales[i] = (listed ? on_scale * scales[i] : 0) + (relative != 0 ? relative * std::fabs(values[i]) + floor : floor);
  if (!budget.terms) return;

  // However y splits into terms and bias, sum_scale's count (total^2 / 9 + bias^2 / 3) is at least count y^2 / 12.
  const T on_value = narrow(count / 12 + 1.0 / 3);
  const T on_squares = narrow((count / 6 + 1.0 / 3) * budget.squares_factor);
  const T on_norm = narrow(factor * cut / 16 * std::sqrt(budget.squares_factor));
  // The value's own share survives where its square overflows or vanishes in float32.
  const T least = std::is_same_v<T, float> ? std::sqrt(on_value) : 0;
  const T highest = narrow(1e300);
  const float* squares = budget.squares ? budget.squares.span<const float>().data() + begin : nullptr;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const T known = squares != nullptr && squares[i] <= std::numeric_limits<float>::max() ? squares[i] : 0;
    const T variance = on_value * values[i] * values[i] + on_squares * known;
    scales[i] += on_scale * std::max(std::sqrt(variance < highest ? variance : 0), least * std::fabs(values[i])) +
                 on_norm * std::sqrt(known);
  }
}

template <class T>
NODEDIFF_VECTORISED void move(std::span<T> values, const Budget& budget, std::int64_t begin, double factor, T highest,
                              std::uint32_t seed) {
  std::array<T, kChunk> sizes;
  fill<T>(budget, begin, values, {sizes.data(), values.size()}, factor);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const T moved = values[i] + sizes[i] * random_sign(seed, static_cast<std::uint32_t>(begin + i));
    // A mask's largest finite number must not turn infinite, which would allow anything after it.
    values[i] = std::fabs(moved) <= highest ? moved : values[i];
  }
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

/// Sums over the partial sums S of one order of summation.
struct Partials {
  double squares = 0;
  double magnitudes = 0;
  double largest = 0;
  /// Of |S| times the sign of the term that is added to it.
  double signed_magnitudes = 0;
};

/// The largest of each: forward and backward, with the bias first or last, and with the channels innermost too.
Partials partials_of(const Sum& sum, double factor) {
  const auto count = std::ssize(sum.terms);
  const double result = (total_of(sum.terms) + sum.bias) * factor;
  Partials most;
  for (int order = 0; order < 8; ++order) {
    const bool backward = (order & 1) != 0;
    const bool bias_first = (order & 2) != 0;
    const std::int64_t taps = (order & 4) != 0 ? sum.taps : 1;
    if ((bias_first && sum.bias == 0) || ((order & 4) != 0 && (taps == 1 || taps == count))) continue;
    double partial = bias_first ? sum.bias * factor : 0;
    Partials these{result * result, std::fabs(result)};
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      for (std::int64_t i = tap; i < count; i += taps) {
        const double term = sum.terms[backward ? count - 1 - i : i];
        if (term == 0) continue;
        partial += term * factor;
        these.squares += partial * partial;
        these.magnitudes += std::fabs(partial);
        these.signed_magnitudes += std::copysign(partial, term);
        most.largest = std::max(most.largest, std::fabs(partial));
      }
    }
    most = {std::max(most.squares, these.squares), std::max(most.magnitudes, these.magnitudes), most.largest,
            std::max(most.signed_magnitudes, std::fabs(these.signed_magnitudes))};
  }
  return most;
}

}  // namespace

double sum_scale(double count, double total, double squares, double bias) {
  const double result = total + bias;
  double variance = count * (total * total / 3 + squares / 2) / 3 + squares / 3 + total * total / 3;
  if (bias != 0) variance += count * bias * bias / 3 + result * result / 3;
  return std::sqrt(variance);
}

double refined_scale(const Sum& sum, DType dtype, Accumulator accumulator) {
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

  const Partials partials = partials_of(sum, inverse);
  double scale = std::max(sum_scale(static_cast<double>(sum.terms.size()), total, squares, bias),
                          std::sqrt((partials.squares + squares) / 3));
  const double worst_case = (partials.magnitudes + magnitudes) / kSigmas;
  const DType wide = dtype == DType::Float64 ? dtype : DType::Float32;
  if (worst_case > scale && repeats(sum.terms, spacing_of(wide, partials.largest * unit))) scale = worst_case;
  // A term loses up to u |S|, half of that on average, and a block of four terms or more up to 2 u |S| again.
  if (accumulator == Accumulator::TensorCore)
    scale += (partials.signed_magnitudes / 2 + partials.magnitudes / 4) / kSigmas;
  return scale * unit;
}

void fill_scales(const Budget& budget, std::int64_t begin, std::span<const double> values, std::span<double> scales,
                 double factor) {
  fill(budget, begin, values, scales, factor);
}

void fill_scales(const Budget& budget, std::int64_t begin, std::span<const float> values, std::span<float> scales,
                 double factor) {
  fill(budget, begin, values, scales, factor);
}

double scale_at(const Budget& budget, std::int64_t index, double value) {
  double scale = 0;
  fill_scales(budget, index, {&value, 1}, {&scale, 1});
  return std::isfinite(scale) ? scale : 0;
}

void add_noise(const Tensor& values, const Budget& budget, double factor, std::uint64_t seed) {
  const double highest = highest_of(values.dtype());
  if (values.dtype() != DType::Float32)
    return map_chunks(values, values, [&](std::int64_t begin, std::span<double> chunk) {
      move(chunk, budget, begin, factor, highest, seed);
    });
  for_chunks(values.size(), [&](std::int64_t begin, std::size_t count) {
    move<float>(values.span<float>().subspan(begin, count), budget, begin, factor, highest, seed);
  });
}

}  // namespace nodediff
