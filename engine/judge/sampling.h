#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "engine/ir/statistics.h"
#include "engine/support/random.h"

namespace nodediff {

/// So many elements stand for a tensor in a test of its RMS.
inline constexpr std::int64_t kSampled = 4096;

/// One position from each of `most` stretches, so that none comes twice and no stride lines up with the shape.
inline std::vector<std::int64_t> spread_over(std::int64_t size, std::int64_t most) {
  std::vector<std::int64_t> indices(std::min(size, most));
  for (std::int64_t i = 0, count = std::ssize(indices); i < count; ++i) {
    const std::int64_t begin = i * size / count;
    indices[i] = begin + static_cast<std::int64_t>(mix(2, i) % ((i + 1) * size / count - begin));
  }
  return indices;
}

inline double rms_of(std::span<const double> values) {
  return values.empty() ? 0 : std::sqrt(squares_of(values) / static_cast<double>(values.size()));
}

}  // namespace nodediff
