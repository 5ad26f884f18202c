#include "engine/arithmetic/masks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "engine/evaluate/chunks.h"
#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

constexpr double kNone = std::numeric_limits<double>::infinity();
/// The smallest mask in use is -10,000, which a scale may follow. Ordinary values leave no such gap below them.
constexpr int kLeastBinade = 9;
constexpr int kEmptyBinades = 4;
/// Masks too rare to show among this many elements hardly move a median.
constexpr std::int64_t kSampled = 256;

/// The values whose right ones are masked, or those whose are not.
Tensor part_of(const Tensor& values, const Tensor& right, double level, bool masked) {
  const Tensor part(values.dtype(), {values.size()});
  std::int64_t count = 0;
  std::array<double, kChunk> sizes;
  const std::size_t width = width_of(values.dtype());
  for (std::int64_t begin = 0; begin < right.size(); begin += kChunk) {
    const std::span chunk(sizes.data(), std::min(kChunk, right.size() - begin));
    read_reals(right, begin, chunk);
    const auto belongs = [&](double size) { return (std::fabs(size) >= level) == masked; };
    for (auto end = chunk.begin(); end != chunk.end();) {
      const auto first = std::find_if(end, chunk.end(), belongs);
      end = std::find_if_not(first, chunk.end(), belongs);
      std::copy_n(values.bytes() + (begin + (first - chunk.begin())) * width, (end - first) * width,
                  part.bytes() + count * width);
      count += end - first;
    }
  }
  return {part.dtype(), {count}, {1}, 0, part.storage()};
}

}  // namespace

double mask_level(const Tensor& tensor) {
  if (!is_real(tensor.dtype())) return kNone;
  bool seen = false;
  for (std::int64_t i = 0; i < std::min(kSampled, tensor.size()) && !seen; ++i) {
    const auto index = tensor.size() <= kSampled ? i : static_cast<std::int64_t>(mix(1, i) % tensor.size());
    const double size = std::fabs(real_at(tensor, index));
    seen = size >= (1U << kLeastBinade) && size < kNone;
  }
  if (!seen) return kNone;

  const Binades held = binades_of(tensor);
  for (int binade = 0, below = -1; binade < std::ssize(held); ++binade) {
    if (!held[binade]) continue;
    if (below >= 0 && binade >= kLeastBinade && binade - below > kEmptyBinades) return std::ldexp(1.0, binade);
    below = binade;
  }
  return kNone;
}

double typical_unmasked(const Tensor& tensor) {
  const double level = mask_level(tensor);
  return typical(level == kNone ? tensor : part_of(tensor, tensor, level, false));
}

double typical_movement(const Tensor& deviations, const Tensor& right, bool after_choice) {
  const auto summary = [&](const Tensor& part) { return after_choice ? rms(part) : typical(part); };
  const double level = mask_level(right);
  if (level == kNone) return summary(deviations);
  const double of_masks = summary(part_of(deviations, right, level, true));
  map_chunks(deviations, deviations, [&](std::int64_t begin, std::span<double> moved) {
    std::array<double, kChunk> sizes;
    read_reals(right, begin, {sizes.data(), moved.size()});
    for (std::size_t i = 0; i < moved.size(); ++i) {
      if (std::fabs(sizes[i]) >= level) moved[i] = std::max(moved[i], of_masks);
    }
  });
  return summary(part_of(deviations, right, level, false));
}

}  // namespace nodediff
