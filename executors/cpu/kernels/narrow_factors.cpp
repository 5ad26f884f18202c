#include "executors/cpu/kernels/narrow_factors.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/ir/statistics.h"
#include "engine/support/random.h"

namespace nodediff::cpu {
namespace {

/// A sum, an epsilon, a root and a reciprocal are each rounded.
constexpr double kRoundings = 4;
/// The gains of rows are biased by this many standard errors once in a million tensors.
constexpr double kSignificant = 5;
constexpr double kFarNearer = 2;

double nearest(Format format, double value) {
  round_all({&value, 1}, format);
  return value;
}

/// The largest relative error of the factor.
double reach_of(const FactoredRow& row, Format format, bool accumulates) {
  if (!accumulates) return kRoundings * roundoff_of(format);
  double total = 0;
  for (const double term : row.terms) total = nearest(format, total + term);
  const double stalled = std::fabs(total_of(row.terms) / total - 1);
  return (kRoundings + 2 * std::sqrt(std::ssize(row.terms))) * roundoff_of(format) + (stalled > 0 ? 2 * stalled : 0);
}

/// By least squares, with each element weighted by its own rounding.
double implied_factor(const FactoredRow& row, std::span<const double> given, Format format) {
  double products = 0;
  double squares = 0;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const double unit = std::max(spacing_of(format, given[i]), spacing_of(format, row.factor * row.scaled[i]));
    products += (given[i] - (row.offsets.empty() ? 0 : row.offsets[i])) / unit * row.scaled[i] / unit;
    squares += std::pow(row.scaled[i] / unit, 2);
  }
  return products / squares;
}

/// The last value that a kernel stores is the factor, its inverse, or a variance.
using ByStore = std::array<double, 3>;

ByStore on_grids(const FactoredRow& row, double implied, Format format) {
  const double factor = nearest(format, implied);
  return {factor, 1 / nearest(format, 1 / implied),
          row.epsilon ? 1 / std::sqrt(nearest(format, std::pow(implied, -2) - *row.epsilon) + *row.epsilon) : factor};
}

/// Whether the rows' gains, each known to about `error`, are far nearer to one another than to the grid, which they
/// miss by these squares.
bool is_one_gain(std::vector<double> gains, double misses, double error) {
  const auto count = static_cast<double>(gains.size());
  const double mean = total_of(gains) / count;
  for (double& gain : gains) gain -= mean;
  return count > 1 && misses > kFarNearer * kFarNearer * (squares_of(gains) + count * error * error);
}

}  // namespace

std::vector<double> narrow_factors(Call& call, const Rows& rows, const Shape& shape,
                                   const std::function<FactoredRow(std::int64_t row)>& parts_of) {
  const Rounding& rounding = call.rounding();
  const bool accumulates = rounding.arithmetic.has(Formula::HalfAccumulator);
  if (!accumulates && !rounding.arithmetic.has(Formula::NarrowOperations)) return {};
  const Format format = std::max(rounding.arithmetic.format_of_result(call.dtype(0)), Format::Float16);
  std::vector<double> factors(rows.count());
  std::vector<double> gains(rows.count());
  std::vector<double> given(rows.length());
  std::vector<ByStore> fitted(rounding.given ? rows.count() : 0);
  ByStore misses{};
  std::vector<double> shown;
  for (std::int64_t i = 0; i < rows.count(); ++i) {
    const FactoredRow row = parts_of(i);
    const double reach = reach_of(row, format, accumulates);
    factors[i] = row.factor;
    if (rounding.given) {
      rows.of(rounding.given.reshaped(shape)).read(i * rows.length(), given);
      const double implied = implied_factor(row, given, format);
      if (std::isfinite(implied / row.factor)) shown.push_back(implied / row.factor - 1);
      const ByStore stored = on_grids(row, implied, format);
      for (std::size_t k = 0; k < stored.size(); ++k) {
        const double gain = stored[k] / row.factor - 1;
        fitted[i][k] = std::fabs(gain) <= reach ? gain : 0;
        const double miss = std::pow(stored[k] / implied - 1, 2);
        misses[k] += std::isfinite(miss) ? miss : 0;
      }
      if (std::isfinite(reach)) call.budget().fitted = std::max(call.budget().fitted, reach);
    } else if (rounding.shadow && rounding.stretch != 0 && std::isfinite(reach)) {
      gains[i] = reach / kRoundings * normal(rounding.seed, i);
    }
  }
  if (is_one_gain(shown, std::ranges::min(misses), kRmsOfRounding * roundoff_of(format) / std::sqrt(rows.length())))
    return factors;
  // One kernel makes every row.
  for (std::size_t i = 0; i < fitted.size(); ++i)
    gains[i] = fitted[i][std::ranges::min_element(misses) - misses.begin()];
  // Only a sum that stalls makes all rows err one way. Rows that are equal count once.
  std::vector<double> distinct = gains;
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  const double bias = total_of(distinct);
  if (std::fabs(bias) > kSignificant * std::sqrt(squares_of(distinct)) && !(accumulates && bias > 0)) return factors;
  for (std::size_t i = 0; i < factors.size(); ++i) factors[i] *= 1 + gains[i];
  return factors;
}

}  // namespace nodediff::cpu
