#include "engine/judge/resolution.h"

#include <algorithm>
#include <cmath>

#include "engine/arithmetic/masks.h"
#include "engine/ir/elements.h"
#include "engine/judge/residual.h"
#include "engine/judge/sampling.h"

namespace nodediff {
namespace {

using Reals = std::vector<double>;
using Indices = std::vector<std::int64_t>;

/// Calls `resolve` with a few of the values and what they are allowed, over the largest, and with many more if that
/// gives a coarse result: a few would miss the signal of a sparse tensor.
template <class Resolve>
std::optional<double> on_sample(const Judge& judge, const Resolve& resolve) {
  if (!judge.expected().is_tensor() || !is_real(judge.expected().dtype())) return {};
  const Tensor& expected = judge.expected().tensor();
  const double level = mask_level(expected);
  for (const std::int64_t most : {std::int64_t{64}, kSampled, 256 * kSampled}) {
    Indices indices = spread_over(expected.size(), most);
    std::erase_if(indices, [&](std::int64_t i) { return !(std::fabs(real_at(expected, i)) < level); });
    double largest = 0;
    for (const std::int64_t index : indices) largest = std::max(largest, std::fabs(real_at(expected, index)));
    Reals sizes;
    Reals allowed;
    for (const std::int64_t index : largest > 0 ? indices : Indices()) {
      sizes.push_back(std::fabs(real_at(expected, index)) / largest);
      allowed.push_back(judge.allowed_at(index) / largest);
    }
    const double resolution = largest > 0 ? std::min(resolve(indices, sizes, allowed, largest), 1.0) : 1;
    if (expected.size() <= most || most > kSampled) return largest > 0 ? std::optional(resolution) : std::nullopt;
    if (resolution < (most == kSampled ? 0.5 : 0x1p-5)) return resolution;
  }
  return {};
}

}  // namespace

std::optional<double> resolution_of_elements(const Judge& judge) {
  return on_sample(judge, [&](const Indices& indices, const Reals& sizes, const Reals& allowed, double /*largest*/) {
    // The mean bound over the mean value, with each element weighted by how well it shows a gain.
    double shown = 0;
    double squares = 0;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const double ratio = sizes[i] > 0 ? sizes[i] / allowed[i] : 0;
      if (std::isinf(ratio)) return 0.0;
      shown += ratio;
      squares += ratio * ratio;
    }
    return squares > 0 ? judge.gain_if_refined(indices) * shown / squares : 1;
  });
}

std::optional<double> resolution_of_noise(const Judge& judge) {
  const auto& ensemble = judge.criterion().ensemble;
  const double loudest = ensemble ? ensemble->largest_rms() : INFINITY;
  return on_sample(judge, [&](const Indices& /*indices*/, Reals sizes, Reals allowed, double largest) {
    for (std::size_t i = 0; i < sizes.size(); ++i)
      sizes[i] = std::isfinite(std::pow(allowed[i], 2)) && allowed[i] < 1e20 ? sizes[i] : NAN;
    std::erase_if(allowed, [](double size) { return !(size < 1e20); });
    const std::size_t open = std::erase_if(sizes, [](double size) { return std::isnan(size); });
    const double signal = rms_of(sizes);
    return signal > 0 && open < sizes.size() ? std::min(rms_of(allowed), loudest / largest) / signal : 1;
  });
}

}  // namespace nodediff
