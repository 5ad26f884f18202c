#include "executors/cpu/kernels/narrow_factors.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "engine/ir/statistics.h"
#include "engine/support/random.h"
#include "executors/cpu/kernels/vector_math.h"

namespace nodediff::cpu {
namespace {

using Reals = std::vector<double>;

/// A sum, an epsilon, a root and a reciprocal are each rounded.
constexpr double kRoundings = 4;
/// Noise reaches this many standard errors once in a million tensors.
constexpr double kSignificant = 5;
/// What a right factor leaves of a row's slope may have this many times the variance that the row itself suggests.
constexpr double kOnVariance = 3;
/// A value that is rounded twice in another order than here may be biased by this share of the roundoff.
constexpr double kBiasOfRoundingTwice = 0.25;
/// A factor this near to the grid, as a share of the roundoff, is on it. Float32's own errors leave that much.
constexpr double kOnGrid = 1.0 / 64;
/// Stored steps are emulated exactly, so they must leave no more than this share of the squared error.
constexpr double kLeftBySteps = 1.0 / 16;
/// The spread that rounding should give the rows' gains weighs as much as that seen in so many rows.
constexpr double kRowsOfExpected = 4;
/// So many rows tell which kind of kernel it is.
constexpr double kTellingRows = 32;

double nearest(Format format, double value) {
  round_all({&value, 1}, format);
  return value;
}

/// How far rounding can move the logarithm of the factor.
struct FactorReach {
  double down;
  double up;

  bool holds(double ratio) const { return std::log(ratio) >= -down && std::log(ratio) <= up; }
};

FactorReach reach_of(const FactoredRow& row, Format format, bool accumulates) {
  const double unit = roundoff_of(format);
  if (!accumulates) return {kRoundings * unit, kRoundings * unit};
  // The sum so far stands for those of a kernel with several lanes. One that stalls makes the factor too large.
  double total = 0;
  double exact = 0;
  double least = 1;
  double most = 1;
  for (const double term : row.terms) {
    total = nearest(format, total + term);
    exact += term;
    if (!std::isnormal(exact / total)) continue;
    least = std::min(least, exact / total);
    most = std::max(most, exact / total);
  }
  // Beyond a few times 1 / u terms, each is mostly lost, which is no noise.
  const double noise = 2 * std::sqrt(std::min(static_cast<double>(row.terms.size()), 4 / unit)) * unit;
  const double power = row.epsilon ? 0.5 : 1;
  return {kRoundings * unit + power * (noise - 2 * std::log(least)),
          kRoundings * unit + power * (noise + 2 * std::log(most))};
}

/// The last value that a kernel stores is the factor, its inverse, or a variance.
enum class Store : std::uint8_t { Factor, Inverse, Variance };

double on_grid(const FactoredRow& row, double factor, Store store, Format format) {
  if (store == Store::Inverse) return 1 / nearest(format, 1 / factor);
  if (store == Store::Factor || !row.epsilon) return nearest(format, factor);
  return 1 / std::sqrt(nearest(format, std::pow(factor, -2) - *row.epsilon) + *row.epsilon);
}

/// The factor before its last store, in the ways that a kernel may reach it: exactly, with the terms, their mean and
/// its sum with epsilon rounded, and with the root rounded too. A rounded value that is rounded again is biased.
using ByWay = std::array<double, 3>;

ByWay before_store(const FactoredRow& row, Format format, bool accumulates) {
  Reals terms = row.terms;
  round_all(terms, format);
  double total = 0;
  for (const double term : terms) total = accumulates ? nearest(format, total + term) : total + term;
  if (!row.epsilon) return {row.factor, 1 / total, 1 / nearest(format, total)};
  const double mean = nearest(format, total / static_cast<double>(terms.size()));
  const double root = std::sqrt(nearest(format, mean + *row.epsilon));
  return {row.factor, 1 / root, 1 / nearest(format, root)};
}

/// What one factor leaves of a row that the candidate gave, with each element in units of its own rounding.
struct Residual {
  double factor = 1;
  double squares = INFINITY;
  /// The square of its slope, in standard errors.
  double slope = 0;
};

class GivenRow {
 public:
  GivenRow(const FactoredRow& row, Reals given, Format format, Format of_results)
      : row_(row), given_(std::move(given)), scaled_(row.values), of_results_(of_results) {
    if (!row.gains.empty()) combine(op::Binary::Kind::Mul, scaled_, row.gains.data());
    double products = 0;
    for (std::size_t i = 0; i < given_.size(); ++i) {
      weights_.push_back(1 / std::max(spacing_of(format, given_[i]), spacing_of(format, row.factor * scaled_[i])));
      scaled_[i] *= weights_[i];
      products += (given_[i] - (row.offsets.empty() ? 0 : row.offsets[i])) * weights_[i] * scaled_[i];
    }
    implied_ = products / squares_of(scaled_);
    least_slope_ = kOnGrid * roundoff_of(format) * row.factor * squares_of(scaled_);
  }

  /// By least squares.
  double implied_factor() const { return implied_; }

  Residual residual(double factor, Format steps) const {
    Reals left = row_.results(factor, steps);
    round_all(left, of_results_);
    combine(op::Binary::Kind::Sub, left, given_.data());
    combine(op::Binary::Kind::Mul, left, weights_.data());
    const double squares = squares_of(left);
    combine(op::Binary::Kind::Mul, left, scaled_.data());
    const double slope = std::pow(total_of(left), 2) / (squares_of(left) + least_slope_ * least_slope_);
    return {factor, std::isfinite(squares) ? squares : 0, std::isfinite(slope) ? slope : 0};
  }

 private:
  const FactoredRow& row_;
  Reals given_;
  Reals scaled_;
  Reals weights_;
  Format of_results_;
  double implied_ = 0;
  double least_slope_ = 0;
};

/// One kind of kernel, fitted to every row. Equal rows count once in the totals.
struct Fit {
  Store store;
  Format steps;
  Format early;
  Reals factors;
  double count = 0;
  double squares = 0;
  double slopes = 0;
  /// Of the factors' gains over those that each way gives.
  std::array<Moments, std::tuple_size_v<ByWay>> gains{};

  /// Multiplying values on a grid by a factor near a power of two rounds them all one way, so that the implied factor
  /// may be nearer to a neighbour of the true one.
  Residual best_for(const FactoredRow& row, const GivenRow& given, const FactorReach& reach, Format format) const {
    std::set<double> near;
    for (const int shift : {0, -1, 1}) {
      const double factor = on_grid(row, given.implied_factor() * (1 + shift * roundoff_of(format)), store, format);
      if ((shift == 0 || steps != Format::None) && reach.holds(factor / row.factor)) near.insert(factor);
    }
    if (near.empty()) near.insert(row.factor);
    Residual best;
    for (const double factor : near)
      best = std::ranges::min(best, given.residual(factor, steps), {}, &Residual::squares);
    return best;
  }

  void add(const FactoredRow& row, const Residual& left, const std::optional<ByWay>& unstored, Format format) {
    factors.push_back(left.factor);
    if (!unstored) return;
    ++count;
    squares += left.squares;
    slopes += std::min(left.slope, 2 * kSignificant * kSignificant);
    for (std::size_t way = 0; way < gains.size(); ++way) {
      const double gain = left.factor / (way == 0 ? row.factor : on_grid(row, (*unstored)[way], store, format)) - 1;
      if (std::isfinite(gain)) gains[way] = {gains[way].total + gain, gains[way].squares + gain * gain};
    }
  }

  double cost() const { return steps == Format::None ? squares : squares / kLeftBySteps; }

  /// A faulty gain leaves the factors between the values of the grid.
  bool lies_on_grid() const { return slopes <= kOnVariance * (count + kSignificant * std::sqrt(2 * count)); }

  /// Only a sum that stalls makes all rows err one way. A few rows say little of their spread, so `expected` counts
  /// too.
  bool is_biased(Format format, bool accumulates, double expected) const {
    if (count == 0 || (accumulates && gains[0].total > 0)) return false;
    for (std::size_t way = 0; way < gains.size(); ++way) {
      const auto [total, sum_of_squares] = gains[way];
      const double variance = (sum_of_squares - total * total / count + kRowsOfExpected * expected * expected) /
                              (count - 1 + kRowsOfExpected);
      const double floor = way == 0 ? 0 : kBiasOfRoundingTwice * roundoff_of(format) * count;
      if (std::fabs(total) <= floor + kSignificant * std::sqrt(variance * count)) return false;
    }
    return true;
  }
};

NarrowFactors fitted_factors(Call& call, const Rows& rows, const Strided& given, Format format, bool accumulates,
                             const RowMaker& parts_of) {
  const Format of_results = call.rounding().arithmetic.format_of_result(call.dtype(0));
  std::vector<Fit> fits;
  const Format stored = of_results == format ? format : Format::None;
  for (const auto& [steps, early] :
       std::set<std::pair<Format, Format>>{{Format::None, Format::None}, {stored, Format::None}, {stored, stored}}) {
    for (const Store store : {Store::Factor, Store::Inverse, Store::Variance}) fits.push_back({store, steps, early});
  }
  // One kernel makes every row.
  const auto keep_best = [&] { fits = {*std::ranges::min_element(fits, {}, &Fit::cost)}; };
  NarrowFactors exact;
  std::set<double> seen;
  double noise = roundoff_of(format);
  for (std::int64_t i = 0; i < rows.count(); ++i) {
    const FactoredRow plain = parts_of(i, Format::None);
    exact.factors.push_back(plain.factor);
    const FactorReach reach = reach_of(plain, format, accumulates);
    call.budget().fitted = std::max(call.budget().fitted, std::expm1(std::max(reach.up, reach.down)));
    const bool is_new = std::isfinite(plain.factor) && seen.insert(plain.factor).second;
    noise = std::max(noise, reach.down / kSigmas);
    Reals values(rows.length());
    given.read(i * rows.length(), values);
    for (const Format early : std::set{fits.front().early, fits.back().early}) {
      const FactoredRow row = early == Format::None ? plain : parts_of(i, early);
      const GivenRow answer(row, values, format, of_results);
      const auto unstored = is_new ? std::optional(before_store(row, format, accumulates)) : std::nullopt;
      for (Fit& fit : fits) {
        if (fit.early == early) fit.add(row, fit.best_for(row, answer, reach, format), unstored, format);
      }
    }
    if (fits.size() > 1 && fits[0].count >= kTellingRows) keep_best();
  }
  keep_best();
  if (!fits[0].lies_on_grid() || fits[0].is_biased(format, accumulates, noise)) return exact;
  return {std::move(fits[0].factors), fits[0].steps, fits[0].early};
}

}  // namespace

Reals FactoredRow::results(double by, Format steps) const {
  Reals all = values;
  round_all(all, steps);
  scale_and_shift(all, by, 0);
  if (gains.empty()) return all;
  round_all(all, steps);
  combine(op::Binary::Kind::Mul, all, gains.data());
  round_all(all, steps);
  combine(op::Binary::Kind::Add, all, offsets.data());
  return all;
}

NarrowFactors narrow_factors(Call& call, const Rows& rows, const Shape& shape, const RowMaker& parts_of) {
  const Rounding& rounding = call.rounding();
  const bool accumulates = rounding.arithmetic.has(Formula::HalfAccumulator);
  if (!accumulates && !rounding.arithmetic.has(Formula::NarrowOperations)) return {};
  const Format format = std::max(rounding.arithmetic.format_of_result(call.dtype(0)), Format::Float16);
  if (rounding.given)
    return fitted_factors(call, rows, rows.of(rounding.given.reshaped(shape)), format, accumulates, parts_of);
  NarrowFactors drawn;
  for (std::int64_t i = 0; i < rows.count(); ++i) {
    const FactoredRow row = parts_of(i, Format::None);
    const double spread = rounding.shadow && rounding.stretch != 0 ? reach_of(row, format, accumulates).up : 0;
    drawn.factors.push_back(row.factor * std::exp(spread / kRoundings * normal(rounding.seed, i)));
  }
  return drawn;
}

}  // namespace nodediff::cpu
