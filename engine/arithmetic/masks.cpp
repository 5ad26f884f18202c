#include "engine/arithmetic/masks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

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

Tensor part_of(const std::vector<double>& values, const std::vector<double>& right, double level, bool masked) {
  std::vector<double> part;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if ((std::fabs(right[i]) >= level) == masked) part.push_back(values[i]);
  }
  return Tensor::of_reals(DType::Float64, {std::ssize(part)}, part);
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

  // Binade 0 also holds all smaller values but zero.
  std::array<bool, std::numeric_limits<double>::max_exponent> held{};
  for (const double value : tensor.to_reals()) {
    if (value != 0 && std::isfinite(value)) held[std::max(std::ilogb(value), 0)] = true;
  }
  for (int binade = 0, below = -1; binade < std::ssize(held); ++binade) {
    if (!held[binade]) continue;
    if (below >= 0 && binade >= kLeastBinade && binade - below > kEmptyBinades) return std::ldexp(1.0, binade);
    below = binade;
  }
  return kNone;
}

double typical_unmasked(const Tensor& tensor) {
  const double level = mask_level(tensor);
  if (level == kNone) return typical(tensor);
  const std::vector<double> values = tensor.to_reals();
  return typical(part_of(values, values, level, false));
}

double typical_movement(const Tensor& deviations, const Tensor& right, bool after_choice) {
  const auto summary = [&](const Tensor& part) { return after_choice ? rms(part) : typical(part); };
  const double level = mask_level(right);
  if (level == kNone) return summary(deviations);
  const std::vector<double> sizes = right.to_reals();
  std::vector<double> moved = deviations.to_reals();
  const double of_masks = summary(part_of(moved, sizes, level, true));
  for (std::size_t i = 0; i < moved.size(); ++i) {
    if (std::fabs(sizes[i]) >= level) moved[i] = std::max(moved[i], of_masks);
  }
  write_reals(deviations, 0, moved);
  return summary(part_of(moved, sizes, level, false));
}

}  // namespace nodediff
