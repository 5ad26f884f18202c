#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <tuple>

#include "engine/evaluate/sum_weights.h"
#include "engine/ir/elements.h"
#include "engine/judge/scan.h"
#include "engine/support/parallel.h"

namespace nodediff {
namespace {

constexpr std::int64_t kRange = 64 * kChunk;
/// More than makes up for computing the bound in float32.
constexpr double kCaution = 0.999;

/// Non-negative numbers order as their bits do, and a maximum of integers vectorises.
template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

template <class T>
struct Weights {
  T constant, relative, on_scales, on_ulp, least_normal, on_sum, on_value, on_squares, on_norm, on_deviation, typical,
      atol, rtol;
};

template <class T>
Weights<T> weights_of(DType dtype, const Criterion& criterion) {
  const Budget& budget = criterion.budget;
  const Tolerance tolerance = criterion.fixed.value_or(criterion.least);
  const auto narrow = [](double value) {
    return static_cast<T>(std::min<double>(value, std::numeric_limits<T>::max()));
  };
  Weights<T> weights{.atol = narrow(tolerance.atol), .rtol = narrow(tolerance.rtol)};
  if (criterion.fixed) return weights;
  weights.on_deviation = static_cast<T>(criterion.level * kSigmas);
  weights.typical = narrow(criterion.typical_deviation);
  if (!budget.has_scale()) return weights;
  const double unit = kSigmas * unit_of(dtype);
  const SumWeights sum = sum_weights(budget);
  weights.constant = narrow(unit * budget.floor + ulp_of(dtype, 0) - spacing_of(dtype, 0));
  weights.relative = narrow(unit * (budget.relative + (budget.terms ? sum.cut_value : 0)));
  weights.on_scales = static_cast<T>(unit);
  const auto spacing_at = [&](double value) {
    return criterion.format > format_of(dtype) ? spacing_of(criterion.format, value) : spacing_of(dtype, value);
  };
  weights.on_ulp = static_cast<T>(spacing_at(1));
  weights.least_normal = static_cast<T>(spacing_at(0) / spacing_at(1));
  weights.on_sum = budget.terms ? static_cast<T>(unit) : 0;
  weights.on_value = static_cast<T>(sum.on_value);
  weights.on_squares = static_cast<T>(sum.on_squares);
  weights.on_norm = static_cast<T>(sum.cut_squares);
  return weights;
}

template <class T>
struct Chunk {
  std::int64_t size;
  const T* expected;
  const T* scales;
  const float* squares;
  const T* deviations;
};

template <class T>
[[gnu::always_inline]] inline void bound_chunk(const Weights<T> w, const Chunk<T> in, T* __restrict allowed) {
  constexpr T kHighest = std::numeric_limits<T>::max();
  constexpr auto kExponent = std::bit_cast<Bits<T>>(std::numeric_limits<T>::infinity());
  for (std::int64_t i = 0; i < in.size; ++i) {
    const T binade = std::bit_cast<T>(std::bit_cast<Bits<T>>(in.expected[i]) & kExponent);
    allowed[i] = w.constant + w.relative * std::fabs(in.expected[i]) + w.on_ulp * std::max(binade, w.least_normal);
  }
  if (in.scales != nullptr) {
    for (std::int64_t i = 0; i < in.size; ++i) allowed[i] += w.on_scales * in.scales[i];
  }
  if (w.on_sum != 0) {
    for (std::int64_t i = 0; i < in.size; ++i) {
      const T value = std::fabs(in.expected[i]);
      const T squares = in.squares != nullptr ? in.squares[i] : 0;
      const T variance = w.on_value * value * value + w.on_squares * squares;
      allowed[i] += w.on_sum * (variance <= kHighest ? std::sqrt(variance) + w.on_norm * std::sqrt(squares) : 0);
    }
  }
  if (in.deviations != nullptr) {
    for (std::int64_t i = 0; i < in.size; ++i) allowed[i] += w.on_deviation * std::max(in.deviations[i], w.typical);
  }
  for (std::int64_t i = 0; i < in.size; ++i) {
    const T bound = T(kCaution) * std::max(allowed[i], w.atol + w.rtol * std::fabs(in.expected[i]));
    allowed[i] = bound <= kHighest ? bound : 0;
  }
}

template <class T>
struct Largest {
  T ratio = 0;
  T error = 0;
  T relative = 0;
};

/// Turns each bound into the error over it, which is infinite for any difference that is not a number.
template <class T>
[[gnu::always_inline]] inline Largest<T> rate_chunk(std::int64_t size, const T* expected, const T* actual,
                                                    T* __restrict ratios) {
  constexpr auto kInfinity = std::bit_cast<Bits<T>>(std::numeric_limits<T>::infinity());
  constexpr Bits<T> kMagnitude = std::numeric_limits<Bits<T>>::max();
  Bits<T> most_ratio = 0;
  Bits<T> most_error = 0;
  Bits<T> most_relative = 0;
  for (std::int64_t i = 0; i < size; ++i) {
    // Masks in place of branches, which would keep the compiler from vectorising.
    const T difference = actual[i] - expected[i];
    const Bits<T> error = std::bit_cast<Bits<T>>(difference) & kMagnitude;
    const Bits<T> relative = std::bit_cast<Bits<T>>(difference / expected[i]) & kMagnitude;
    const Bits<T> ratio = std::min(std::bit_cast<Bits<T>>(difference / ratios[i]) & kMagnitude, kInfinity) &
                          -static_cast<Bits<T>>(actual[i] != expected[i]);
    ratios[i] = std::bit_cast<T>(ratio);
    most_ratio = std::max(most_ratio, ratio);
    most_error = std::max(most_error, error & -static_cast<Bits<T>>(error < kInfinity));
    most_relative = std::max(most_relative, relative & -static_cast<Bits<T>>(relative < kInfinity));
  }
  return {std::bit_cast<T>(most_ratio), std::bit_cast<T>(most_error), std::bit_cast<T>(most_relative)};
}

NODEDIFF_VECTORISED void bound(const Weights<float>& w, const Chunk<float>& in, float* allowed) {
  bound_chunk(w, in, allowed);
}
NODEDIFF_VECTORISED void bound(const Weights<double>& w, const Chunk<double>& in, double* allowed) {
  bound_chunk(w, in, allowed);
}
NODEDIFF_VECTORISED Largest<float> rate(std::int64_t size, const float* expected, const float* actual, float* ratios) {
  return rate_chunk(size, expected, actual, ratios);
}
NODEDIFF_VECTORISED Largest<double> rate(std::int64_t size, const double* expected, const double* actual,
                                         double* ratios) {
  return rate_chunk(size, expected, actual, ratios);
}

template <class T>
const T* elements(const Tensor& tensor, std::int64_t begin, std::int64_t size, std::array<T, kChunk>& buffer) {
  if (!tensor) return nullptr;
  if (is_real(tensor.dtype()) && width_of(tensor.dtype()) == sizeof(T)) return tensor.span<const T>().data() + begin;
  std::array<double, kChunk> wide;
  read_reals(tensor, begin, {wide.data(), static_cast<std::size_t>(size)});
  std::copy_n(wide.data(), size, buffer.data());
  return buffer.data();
}

/// Gives the expected elements.
template <class T>
const T* bound_elements(const Tensor& expected, const Criterion& criterion, const Weights<T>& weights,
                        std::int64_t begin, std::int64_t size, std::array<T, kChunk>& buffer, T* allowed) {
  std::array<T, kChunk> scales;
  std::array<T, kChunk> deviations;
  const Tensor& squares = criterion.budget.squares;
  const Chunk<T> chunk{size, elements(expected, begin, size, buffer),
                       elements(criterion.budget.scales, begin, size, scales),
                       squares ? squares.span<const float>().data() + begin : nullptr,
                       elements(criterion.deviations, begin, size, deviations)};
  bound(weights, chunk, allowed);
  return chunk.expected;
}

struct Part {
  Scan scan;
  Largest<double> largest;
};

template <class T>
void scan_reals(const Tensor& expected, const Tensor& actual, const Criterion& criterion, std::int64_t begin,
                std::int64_t end, Part& part) {
  const Weights<T> weights = weights_of<T>(expected.dtype(), criterion);
  const std::size_t width = width_of(expected.dtype());
  std::array<T, kChunk> expected_buffer;
  std::array<T, kChunk> actual_buffer;
  std::array<T, kChunk> ratios;
  for (; begin < end; begin += kChunk) {
    const std::int64_t size = std::min(kChunk, end - begin);
    if (std::memcmp(expected.bytes() + begin * width, actual.bytes() + begin * width, size * width) == 0) continue;
    const T* right = bound_elements(expected, criterion, weights, begin, size, expected_buffer, ratios.data());
    const T* given = elements(actual, begin, size, actual_buffer);
    const Largest<T> largest = rate(size, right, given, ratios.data());
    part.scan.max_rel = std::max<double>(part.scan.max_rel, largest.relative);
    if (largest.ratio <= std::min(part.largest.ratio, 1.0) && largest.error <= part.largest.error) continue;
    for (std::int64_t i = 0; i < size; ++i) {
      if (ratios[i] > 1 && !(std::isnan(right[i]) && std::isnan(given[i]))) part.scan.doubtful.push_back(begin + i);
      const T error = std::fabs(given[i] - right[i]);
      if (!std::isfinite(error)) continue;
      if (ratios[i] > part.largest.ratio)
        std::tie(part.largest.ratio, part.scan.worst) = std::pair(ratios[i], begin + i);
      if (error > part.largest.error) std::tie(part.largest.error, part.scan.farthest) = std::pair(error, begin + i);
    }
  }
}

void scan_bytes(const Tensor& expected, const Tensor& actual, std::int64_t begin, std::int64_t end, Part& part) {
  const std::size_t width = width_of(expected.dtype());
  const std::byte* right = expected.bytes();
  const std::byte* given = actual.bytes();
  if (std::memcmp(right + begin * width, given + begin * width, (end - begin) * width) == 0) return;
  for (std::int64_t i = begin; i < end; ++i) {
    if (width == 1 ? right[i] != given[i] : std::memcmp(right + i * width, given + i * width, width) != 0)
      part.scan.doubtful.push_back(i);
  }
}

}  // namespace

Scan scan(const Tensor& expected, const Tensor& actual, const Criterion& criterion) {
  std::vector<Part> parts((expected.size() + kRange - 1) / kRange);
  parallel_for(expected.size(), kRange, [&](std::int64_t begin, std::int64_t end) {
    Part& part = parts[begin / kRange];
    if (expected.dtype() == DType::Float64) return scan_reals<double>(expected, actual, criterion, begin, end, part);
    if (is_real(expected.dtype())) return scan_reals<float>(expected, actual, criterion, begin, end, part);
    scan_bytes(expected, actual, begin, end, part);
  });
  Part all;
  for (const Part& part : parts) {
    all.scan.doubtful.insert(all.scan.doubtful.end(), part.scan.doubtful.begin(), part.scan.doubtful.end());
    all.scan.max_rel = std::max(all.scan.max_rel, part.scan.max_rel);
    if (part.largest.ratio > all.largest.ratio)
      std::tie(all.largest.ratio, all.scan.worst) = std::pair(part.largest.ratio, part.scan.worst);
    if (part.largest.error > all.largest.error)
      std::tie(all.largest.error, all.scan.farthest) = std::pair(part.largest.error, part.scan.farthest);
  }
  return std::move(all.scan);
}

Tensor lower_bounds(const Tensor& expected, const Criterion& criterion) {
  const Tensor bounds(DType::Float32, expected.shape());
  const Weights<float> weights = weights_of<float>(expected.dtype(), criterion);
  parallel_for(expected.size(), kRange, [&](std::int64_t begin, std::int64_t end) {
    std::array<float, kChunk> buffer;
    for (; begin < end; begin += kChunk)
      bound_elements(expected, criterion, weights, begin, std::min(kChunk, end - begin), buffer,
                     bounds.span<float>().data() + begin);
  });
  return bounds;
}

}  // namespace nodediff
