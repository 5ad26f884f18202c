#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/support/parallel.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::int64_t kSample = 2048;
constexpr std::size_t kLanes = 16;

/// Calls `use` with each chunk in order, while it returns true.
template <class Use>
bool all_chunks(const Tensor& tensor, const Use& use) {
  std::array<double, kChunk> buffer;
  for (std::int64_t begin = 0; begin < tensor.size(); begin += kChunk) {
    const std::span chunk(buffer.data(), std::min(kChunk, tensor.size() - begin));
    read_reals(tensor, begin, chunk);
    if (!use(chunk)) return false;
  }
  return true;
}

/// Calls `use` with all the elements in order, some at a time, if float32 holds them. Gives whether it does.
template <class Use>
bool as_floats(const Tensor& tensor, const Use& use) {
  if (tensor.dtype() == DType::Float32) use(tensor.span<const float>());
  std::array<float, kChunk> buffer;
  for (std::int64_t begin = 0; begin < tensor.size() && is_half(tensor.dtype()); begin += kChunk) {
    const std::span chunk(buffer.data(), std::min(kChunk, tensor.size() - begin));
    read_floats(tensor, begin, chunk);
    use(chunk);
  }
  return tensor.dtype() == DType::Float32 || is_half(tensor.dtype());
}

/// Replaces what is not finite by 0, and counts the rest.
NODEDIFF_VECTORISED std::int64_t keep_finite(std::span<double> values, double factor) {
  std::int64_t count = 0;
  for (double& value : values) {
    count += std::fabs(value) < kInfinity ? 1 : 0;
    value = std::fabs(value) < kInfinity ? value * factor : 0;
  }
  return count;
}

/// Of real numbers whose first bit is their sign, as codes. Infinity and NaN have the largest.
template <class Code>
NODEDIFF_VECTORISED Code largest_magnitude(std::span<const Code> codes) {
  Code largest = 0;
  for (const Code code : codes) largest = std::max<Code>(largest, code & std::numeric_limits<Code>::max());
  return largest;
}

/// Adds the squares of those that are finite, and counts them.
NODEDIFF_VECTORISED std::int64_t add_finite_squares(std::span<const float> values, double& total) {
  std::array<double, kLanes> lanes{};
  std::array<std::int32_t, kLanes> counts{};
  const auto add = [&](float value, std::size_t lane) {
    const std::int32_t bits = std::bit_cast<std::int32_t>(value) & 0x7fffffff;
    const std::int32_t finite = bits < 0x7f800000 ? -1 : 0;
    const double size = std::bit_cast<float>(bits & finite);
    lanes[lane] += size * size;
    counts[lane] -= finite;
  };
  std::size_t i = 0;
  for (; i + kLanes <= values.size(); i += kLanes) {
#pragma GCC unroll 1
    for (std::size_t lane = 0; lane < kLanes; ++lane) add(values[i + lane], lane);
  }
  for (; i < values.size(); ++i) add(values[i], 0);
  total += std::accumulate(lanes.begin(), lanes.end(), 0.0);
  return std::accumulate(counts.begin(), counts.end(), std::int64_t{0});
}

NODEDIFF_VECTORISED void subtract(std::span<double> a, const double* b) {
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double difference = std::fabs(a[i] - b[i]);
    const bool same = (a[i] == b[i]) | (std::isnan(a[i]) & std::isnan(b[i]));
    a[i] = same ? 0 : difference < kInfinity ? difference : kInfinity;
  }
}

/// A bit for each of the 64 binades from `first` on, and whether any value lies `beyond` them.
NODEDIFF_VECTORISED std::uint64_t binade_bits(std::span<const double> values, std::int64_t first, bool& beyond) {
  std::uint64_t bits = 0;
  std::uint64_t later = 0;
  for (const double value : values) {
    const std::int64_t magnitude = std::bit_cast<std::int64_t>(value) & std::numeric_limits<std::int64_t>::max();
    const auto biased = static_cast<std::int64_t>(static_cast<std::uint64_t>(magnitude) >> 52U);
    const auto place = static_cast<std::uint64_t>((biased > 1023 ? biased - 1023 : 0) - first);
    const auto counts = static_cast<std::uint64_t>((magnitude != 0) & (biased != 2047));
    bits |= (counts & static_cast<std::uint64_t>(place >> 6U == 0)) << (place & 63U);
    later |= counts & static_cast<std::uint64_t>(static_cast<std::int64_t>(place) > 63);
  }
  beyond = later != 0;
  return bits;
}

/// Sets the same bits for all of float32's binades.
NODEDIFF_VECTORISED void add_binades(std::span<const float> values, std::array<std::uint32_t, 4>& words) {
  std::array<std::uint32_t, 4> bits = words;
  for (const float value : values) {
    const std::int32_t magnitude = std::bit_cast<std::int32_t>(value) & 0x7fffffff;
    const auto place = static_cast<std::uint32_t>(std::max(magnitude / (1 << 23) - 127, 0));
    const std::uint32_t bit = static_cast<std::uint32_t>(magnitude != 0) << (place & 31U);
    for (std::uint32_t word = 0; word < bits.size(); ++word)
      bits[word] |= bit & -static_cast<std::uint32_t>(place >> 5U == word);
  }
  words = bits;
}

NODEDIFF_VECTORISED void raise(std::span<float> values, const float* other) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::max(values[i], other[i]);
}

}  // namespace

NODEDIFF_VECTORISED double total_of(std::span<const double> values) {
  std::array<double, kLanes> lanes{};
  std::size_t i = 0;
  for (; i + kLanes <= values.size(); i += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) lanes[lane] += values[i + lane];
  }
  double total = 0;
  for (; i < values.size(); ++i) total += values[i];
  for (const double lane : lanes) total += lane;
  return total;
}

NODEDIFF_VECTORISED double squares_of(std::span<const double> values) {
  std::array<double, kLanes> lanes{};
  std::size_t i = 0;
  for (; i + kLanes <= values.size(); i += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) lanes[lane] += values[i + lane] * values[i + lane];
  }
  double total = 0;
  for (; i < values.size(); ++i) total += values[i] * values[i];
  for (const double lane : lanes) total += lane;
  return total;
}

double rms(const Tensor& tensor) {
  // The squares of float64 values can overflow, or all vanish.
  for (const double factor : {1.0, 0x1p-600, 0x1p600}) {
    double squares = 0;
    std::int64_t count = 0;
    if (!as_floats(tensor, [&](std::span<const float> some) { count += add_finite_squares(some, squares); })) {
      all_chunks(tensor, [&](std::span<double> chunk) {
        count += keep_finite(chunk, factor);
        squares += squares_of(chunk);
        return true;
      });
    }
    if (std::isnormal(squares)) return std::sqrt(squares / static_cast<double>(count)) / factor;
    if (tensor.dtype() != DType::Float64) break;
  }
  return 0;
}

double typical(const Tensor& tensor) {
  std::vector<double> magnitudes;
  const auto add = [&](double value) {
    if (value != 0 && std::isfinite(value)) magnitudes.push_back(std::fabs(value));
  };
  if (tensor.size() > kSample) {
    for (std::int64_t i = 0; i < kSample; ++i)
      add(real_at(tensor, static_cast<std::int64_t>(mix(0, i) % tensor.size())));
  }
  if (magnitudes.size() < kSample / 16) {
    magnitudes.clear();
    all_chunks(tensor, [&](std::span<double> chunk) {
      std::ranges::for_each(chunk, add);
      return true;
    });
  }
  if (magnitudes.empty()) return 0;
  const auto middle = magnitudes.begin() + std::ssize(magnitudes) / 2;
  std::ranges::nth_element(magnitudes, middle);
  return std::min(rms(tensor), 4 * *middle);
}

Binades binades_of(const Tensor& tensor) {
  Binades held;
  std::array<std::uint32_t, 4> words{};
  if (as_floats(tensor, [&](std::span<const float> some) { add_binades(some, words); })) {
    for (std::size_t word = 0; word < words.size(); ++word) held |= Binades(words[word]) << 32 * word;
    return held;
  }
  all_chunks(tensor, [&](std::span<double> chunk) {
    bool beyond = true;
    for (std::int64_t first = 0; beyond; first += 64) held |= Binades(binade_bits(chunk, first, beyond)) << first;
    return true;
  });
  return held;
}

Tensor deviation(const Tensor& a, const Tensor& b) {
  const Tensor result(b.dtype() == DType::Float64 ? DType::Float64 : DType::Float32, b.shape());
  parallel_for(b.size(), 64 * kChunk, [&](std::int64_t begin, std::int64_t end) {
    std::array<double, kChunk> first;
    std::array<double, kChunk> second;
    for (; begin < end; begin += kChunk) {
      const std::span chunk(first.data(), std::min(kChunk, end - begin));
      read_reals(a, begin, chunk);
      read_reals(b, begin, {second.data(), chunk.size()});
      subtract(chunk, second.data());
      write_reals(result, begin, chunk);
    }
  });
  return result;
}

double relative_error(const Tensor& expected, const Tensor& actual) {
  const double error = rms(deviation(actual, expected));
  const double size = error == 0 ? 1 : rms(expected);
  return size > 0 ? error / size : 1;
}

void raise_to(const Tensor& tensor, const Tensor& other) {
  if (tensor.dtype() == DType::Float32) return raise(tensor.span<float>(), other.span<const float>().data());
  std::ranges::transform(tensor.span<double>(), other.span<const double>(), tensor.span<double>().begin(),
                         [](double a, double b) { return std::max(a, b); });
}

bool has_nonfinite(const Tensor& tensor) {
  if (tensor.dtype() == DType::Float32) return largest_magnitude(tensor.span<const std::int32_t>()) >= 0x7f800000;
  if (is_half(tensor.dtype()))
    return largest_magnitude(tensor.span<const std::int16_t>()) >= (tensor.dtype() == DType::Float16 ? 0x7c00 : 0x7f80);
  return is_real(tensor.dtype()) &&
         !all_chunks(tensor, [](std::span<double> chunk) { return keep_finite(chunk, 1) == std::ssize(chunk); });
}

bool holds_nan(std::span<const Value> values) {
  return std::ranges::any_of(values, [](const Value& value) {
    if (!value.is_tensor() || !is_real(value.dtype())) return false;
    const Tensor tensor = value.tensor().dense();
    return has_nonfinite(tensor) && std::ranges::any_of(tensor.to_reals(), [](double x) { return std::isnan(x); });
  });
}

bool is_all_zeros(const Tensor& tensor) {
  return tensor.size() > 0 && all_chunks(tensor, [](std::span<double> chunk) {
           return std::ranges::count(chunk, 0.0) == std::ssize(chunk);
         });
}

}  // namespace nodediff
