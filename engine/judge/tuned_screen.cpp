#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <tuple>

#include "engine/evaluate/chunks.h"
#include "engine/judge/screen.h"

namespace nodediff {
namespace {

constexpr std::int64_t kRange = 64 * kChunk;
/// More than makes up for computing the bound in float32.
constexpr double kCaution = 0.999;

/// Non-negative numbers order as their bits do, and a maximum of integers vectorises.
template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

template <class T>
NODEDIFF_VECTORISED void fill_bounds(const Criterion& criterion, DType dtype, std::int64_t begin,
                                     std::span<const T> expected, std::span<T> bounds) {
  using Limits = std::numeric_limits<T>;
  const auto narrow = [](double value) { return static_cast<T>(std::min<double>(value, Limits::max())); };
  if (criterion.fixed || !criterion.budget.has_scale()) {
    std::ranges::fill(bounds, T{0});
  } else {
    fill_scales(criterion.budget, begin, expected, bounds, kSigmas * unit_of(dtype));
    const T at_one = narrow(ulp_of(dtype, 1, criterion.format));
    const T at_zero = narrow(ulp_of(dtype, 0, criterion.format));
    for (std::size_t i = 0; i < bounds.size(); ++i) {
      const T binade =
          std::bit_cast<T>(std::bit_cast<Bits<T>>(expected[i]) & std::bit_cast<Bits<T>>(Limits::infinity()));
      bounds[i] += std::max(at_one * binade + Limits::min(), at_zero);
    }
  }
  if (!criterion.fixed && criterion.deviations) {
    std::array<T, kChunk> deviations;
    read_chunk(criterion.deviations, begin, std::span(deviations.data(), bounds.size()));
    const T sigmas = narrow(criterion.level * kSigmas);
    const T typical = narrow(criterion.typical_deviation);
    for (std::size_t i = 0; i < bounds.size(); ++i) bounds[i] += sigmas * std::max(deviations[i], typical);
  }
  const Tolerance tolerance = criterion.fixed.value_or(criterion.least);
  const T atol = narrow(tolerance.atol);
  const T rtol = narrow(tolerance.rtol);
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    const T bound = T(kCaution) * std::max(bounds[i], atol + rtol * std::fabs(expected[i]));
    bounds[i] = bound <= Limits::max() ? bound : 0;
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
NODEDIFF_VECTORISED Largest<T> rate(std::int64_t size, const T* expected, const T* actual, T* __restrict ratios) {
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

/// The screening of one range of elements.
struct Part {
  Screening screening;
  Largest<double> largest;

  void consider(const Screening::Element& worst, double ratio, const Screening::Element& farthest, double error) {
    if (ratio > largest.ratio) std::tie(largest.ratio, screening.worst) = std::pair(ratio, worst);
    if (error > largest.error) std::tie(largest.error, screening.farthest) = std::pair(error, farthest);
  }
};

template <class T>
void screen_reals(const Tensor& actual, const Tensor& expected, const Criterion& criterion, std::int64_t begin,
                  std::size_t count, Part& part) {
  std::array<std::array<T, kChunk>, 3> buffers;
  const auto elements_of = [&](const Tensor& tensor, std::span<T> buffer) -> std::span<const T> {
    if (width_of(tensor.dtype()) == sizeof(T)) return tensor.span<const T>().subspan(begin, count);
    read_chunk(tensor, begin, buffer);
    return buffer;
  };
  const std::span right = elements_of(expected, {buffers[0].data(), count});
  const std::span given = elements_of(actual, {buffers[1].data(), count});
  const std::span ratios(buffers[2].data(), count);
  fill_bounds<T>(criterion, expected.dtype(), begin, right, ratios);
  const Largest<T> largest = rate(std::ssize(right), right.data(), given.data(), ratios.data());
  part.screening.max_rel = std::max<double>(part.screening.max_rel, largest.relative);
  if (largest.ratio <= std::min(part.largest.ratio, 1.0) && largest.error <= part.largest.error) return;
  for (std::int64_t i = 0; i < std::ssize(right); ++i) {
    const Screening::Element element{begin + i, given[i]};
    if (ratios[i] > 1 && !(std::isnan(right[i]) && std::isnan(given[i]))) part.screening.suspects.push_back(element);
    if (const T error = std::fabs(given[i] - right[i]); std::isfinite(error))
      part.consider(element, ratios[i], element, error);
  }
}

}  // namespace

Screening screen(const Tensor& actual, const Tensor& expected, const Criterion& criterion) {
  const std::size_t width = width_of(expected.dtype());
  const auto differ = [width, right = expected.bytes(), given = actual.bytes()](std::int64_t begin, std::size_t count) {
    return width * count == 1 ? right[begin] != given[begin]
                              : std::memcmp(right + begin * width, given + begin * width, count * width) != 0;
  };
  const auto on_reals = expected.dtype() == DType::Float64 ? screen_reals<double> : screen_reals<float>;
  std::vector<Part> parts((expected.size() + kRange - 1) / kRange);
  parallel_for(expected.size(), kRange, [&](std::int64_t begin, std::int64_t end) {
    for (Part& part = parts[begin / kRange]; begin < end; begin += kChunk) {
      const std::int64_t count = std::min(kChunk, end - begin);
      if (!differ(begin, count)) continue;
      if (is_real(expected.dtype())) {
        on_reals(actual, expected, criterion, begin, count, part);
        continue;
      }
      for (std::int64_t i = begin; i < begin + count; ++i) {
        if (differ(i, 1)) part.screening.suspects.push_back({i});
      }
    }
  });
  Part all;
  for (const auto& [screening, largest] : parts) {
    all.screening.suspects.insert(all.screening.suspects.end(), screening.suspects.begin(), screening.suspects.end());
    all.screening.max_rel = std::max(all.screening.max_rel, screening.max_rel);
    all.consider(screening.worst, largest.ratio, screening.farthest, largest.error);
  }
  all.screening.suspect_count = std::ssize(all.screening.suspects);
  return std::move(all.screening);
}

Tensor lower_bounds(const Tensor& expected, const Criterion& criterion) {
  const Tensor bounds(DType::Float32, expected.shape());
  for_chunks(expected.size(), [&](std::int64_t begin, std::size_t count) {
    std::array<float, kChunk> buffer;
    const std::span values(buffer.data(), count);
    read_chunk(expected, begin, values);
    fill_bounds<float>(criterion, expected.dtype(), begin, values, bounds.span<float>().subspan(begin, count));
  });
  return bounds;
}

}  // namespace nodediff
