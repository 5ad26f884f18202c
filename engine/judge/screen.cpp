#include "engine/judge/screen.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/elements.h"

namespace nodediff {

Screening screen_on_host(const Tensor& actual, const Target& target, double tolerance) {
  const Tensor given = actual.dense();
  Screening screening;
  double worst = 0;
  double farthest = 0;
  for (std::int64_t i = 0; i < given.size(); ++i) {
    const double value = real_at(given, i);
    const double expected = real_at(target.expected, i);
    const double allowed = target.allowed ? real_at(target.allowed, i) : tolerance;
    screening.all_zero = screening.all_zero && value == 0;
    if (std::isfinite(value)) screening.largest_magnitude = std::max(screening.largest_magnitude, std::fabs(value));
    if (value == expected || (std::isnan(value) && std::isnan(expected))) continue;
    const double error = std::fabs(value - expected);
    if (!(error <= allowed) && screening.suspect_count++ < Screening::kMostSuspects)
      screening.suspects.push_back({i, value});
    if (!std::isfinite(error)) continue;
    if (error / allowed > worst) screening.worst = {i, value};
    if (error > farthest) screening.farthest = {i, value};
    worst = std::max(worst, error / allowed);
    farthest = std::max(farthest, error);
    if (expected != 0) screening.max_rel = std::max(screening.max_rel, error / std::fabs(expected));
  }
  return screening;
}

double derived_tolerance(DType compute, DType accumulate, std::int64_t accumulations, double largest) {
  if (!is_real(compute)) return 0;
  // Terms and partial sums are taken to be no larger than the largest result. Both tensors were rounded.
  const double unit = is_real(accumulate) ? spacing_of(accumulate, 1) / 2 : 0;
  const double scale = largest * std::sqrt(static_cast<double>(std::max<std::int64_t>(accumulations, 1) + 1) / 3);
  return kSigmas * unit * scale + 2 * ulp_of(compute, largest);
}

}  // namespace nodediff
