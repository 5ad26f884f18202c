#include "engine/arithmetic/accumulators.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

constexpr std::int64_t kSumsEmulated = 32;
/// The RMS spacing of a format, over that at the bottom of a binade.
constexpr double kMeanSpacing = 0.72;

double added_up(const Sum& sum, const NarrowAccumulator& accumulator) {
  const auto cut = [&](double value, double largest) {
    if (!std::isnormal(largest)) return value;
    const double spacing = std::ldexp(1.0, std::ilogb(largest) + 1 - accumulator.precision);
    return spacing * (accumulator.truncates ? std::trunc(value / spacing) : std::nearbyint(value / spacing));
  };
  double total = sum.bias;
  for (std::span rest(sum.terms); !rest.empty();) {
    const auto block = rest.first(std::min<std::size_t>(accumulator.block, rest.size()));
    double largest = std::fabs(total);
    for (const double term : block) largest = std::max(largest, std::fabs(term));
    for (const double term : block) total += accumulator.truncates ? cut(term, largest) : term;
    total = cut(total, total);
    rest = rest.subspan(block.size());
  }
  return total;
}

}  // namespace

PerElement norm_of_terms(const Evaluation& evaluation) {
  const Budget& budget = evaluation.budget;
  // The budget's estimate comes from a sample of the terms, which may lack the few that make most of the result.
  const double least =
      budget.squares_factor > 1
          ? std::min(typical(evaluation.result), 4 * std::sqrt(typical(budget.squares) * budget.squares_factor))
          : 0;
  return [squares = budget.squares, factor = budget.squares_factor, least](std::int64_t i) {
    return std::max(squares ? std::sqrt(real_at(squares, i) * factor) : 0, least);
  };
}

Reach accumulated_in(const NarrowAccumulator& accumulator, const Evaluation& evaluation) {
  const Tensor& result = evaluation.result;
  std::vector<double> shrunk;
  double size = 0;
  for (std::int64_t i = 0; i < std::min(kSumsEmulated, result.size()); ++i) {
    const Sum sum = evaluation.budget.sum_at(
        result.size() > kSumsEmulated ? static_cast<std::int64_t>(mix(3, i) % result.size()) : i);
    const double right = total_of(sum.terms) + sum.bias;
    if (!std::isfinite(right)) continue;
    shrunk.push_back((right - added_up(sum, accumulator)) * std::copysign(1.0, right));
    size += std::fabs(right);
  }
  // Rounding to nearest is biased only where a sum stalls, and then all of the few do.
  const double chance = (shrunk.size() > 8 ? 2 : 0) * std::sqrt(squares_of(shrunk));
  const double bias =
      size > 0 ? 2 * std::max(total_of(shrunk) + (accumulator.truncates ? chance : -chance), 0.0) / size : 0;
  const auto count = static_cast<double>(evaluation.budget.count);
  const double unit = kMeanSpacing * std::ldexp(accumulator.truncates ? 2.0 : 1.0, -accumulator.precision);
  return {.noise =
              [=, norm = norm_of_terms(evaluation)](std::int64_t i) {
                // The partial sums rise toward the result, and stray from that line as a random walk does.
                return unit *
                       std::sqrt((count + 2) * (std::pow(real_at(result, i), 2) / 3 + std::pow(norm(i), 2) / 6) / 3);
              },
          .bias = [=](std::int64_t i) { return bias * std::fabs(real_at(result, i)); },
          .peak = 2,
          // Terms under half the spacing are lost, and those of one row of weights may mostly have one sign.
          .lost = accumulator.truncates ? 0.0 : 1.0};
}

}  // namespace nodediff
