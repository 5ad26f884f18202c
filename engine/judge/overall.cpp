#include "engine/judge/overall.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/reference/accumulator.h"
#include "engine/reference/masks.h"
#include "engine/support/random.h"

namespace nodediff {

struct Ensemble::Sample {
  std::vector<std::int64_t> indices;
  std::vector<double> values;
};

namespace {

using Sample = Ensemble::Sample;

/// How many standard errors make a lean. A check makes thousands of these tests.
constexpr double kSignificant = 6;
/// A kernel that rounds nine times where the members round once has three times their noise.
constexpr double kNoiseFactor = 3;
/// This many elements may be at their own bound, whatever the noise.
constexpr double kStrays = 2;
/// A lean below this share of the noise is left alone: ties and absorbed terms give as much.
constexpr double kLeanOfNoise = 0.5;
/// How much further than a member that leans on purpose a candidate may lean.
constexpr double kFurther = 1.25;

Sample sample_of(const Tensor& expected, std::int64_t most) {
  const double level = mask_level(expected);
  const std::int64_t count = std::min(most, expected.size());
  Sample sample;
  for (std::int64_t i = 0; i < count; ++i) {
    // One from each stretch, so that none comes twice and no stride lines up with the shape.
    const std::int64_t begin = i * expected.size() / count;
    const std::int64_t length = (i + 1) * expected.size() / count - begin;
    const std::int64_t index = begin + static_cast<std::int64_t>(mix(2, i) % length);
    const double value = real_at(expected, index);
    if (!(std::fabs(value) < level)) continue;
    sample.indices.push_back(index);
    sample.values.push_back(value);
  }
  return sample;
}

double rms_of(std::span<const double> values) {
  return values.empty() ? 0 : std::sqrt(squares_of(values) / static_cast<double>(values.size()));
}

/// A total, with its standard error if only the terms of one group depend on each other.
class Tally {
 public:
  void add(std::uint64_t group, double term) { groups_[mix(group, 0) % groups_.size()] += term; }
  double total() const { return total_of(groups_); }
  double error() const { return std::sqrt(squares_of(groups_)); }

 private:
  std::array<double, 1024> groups_{};
};

/// Equal values round alike.
std::uint64_t group_of(double value) { return std::bit_cast<std::uint64_t>(value); }

/// The two ways to lean: with the values, and upward.
constexpr std::size_t kWays = 2;
constexpr Departure::Kind kLeans[kWays][2]{{Departure::Kind::Inward, Departure::Kind::Outward},
                                           {Departure::Kind::Downward, Departure::Kind::Upward}};
using Directions = std::array<std::vector<double>, kWays>;

/// For errors that are counted in these units, of which an infinite one leaves its element out. Each has an RMS of 1.
Directions directions_of(const Sample& sample, std::span<const double> units) {
  Directions directions;
  for (std::size_t i = 0; i < units.size(); ++i) {
    directions[0].push_back(sample.values[i] / units[i]);
    directions[1].push_back(std::isfinite(units[i]) ? 1 : 0);
  }
  for (std::vector<double>& direction : directions) {
    const double size = rms_of(direction);
    for (double& element : direction) element = std::isnormal(size) ? element / size : 0;
  }
  return directions;
}

/// The RMS of the errors' part that lies along a direction, with its sign.
Tally lean_of(const Sample& sample, std::span<const double> errors, std::span<const double> direction) {
  Tally tally;
  const auto count = static_cast<double>(errors.size());
  for (std::size_t i = 0; i < errors.size(); ++i)
    tally.add(group_of(sample.values[i]), errors[i] * direction[i] / count);
  return tally;
}

/// In these units, without what a tolerance accepts, and at most at the bound of one element.
std::vector<double> errors_in(std::span<const double> units, const Sample& sample, const Tensor& actual,
                              const Tolerance& least) {
  std::vector<double> errors(units.size());
  for (std::size_t i = 0; i < errors.size(); ++i) {
    const double error = real_at(actual, sample.indices[i]) - sample.values[i];
    const double rest = std::fabs(error) - least.atol - least.rtol * std::fabs(sample.values[i]);
    if (rest > 0 && std::isfinite(units[i])) errors[i] = std::copysign(std::min(rest / units[i], kSigmas), error);
  }
  return errors;
}

void keep_worse(Departure& worst, Departure::Kind kind, double size, double limit) {
  if (size > worst.score * limit) worst = {kind, size / std::max(limit, std::numeric_limits<double>::min())};
}

/// What the members allow in one direction.
struct Leeway {
  double chance = 0;
  double below = 0;
  double above = 0;
};

}  // namespace

Ensemble::Ensemble(const Tensor& expected, bool after_choice, std::int64_t most)
    : sample_(std::make_shared<Sample>(sample_of(expected, most))),
      dtype_(expected.dtype()),
      after_choice_(after_choice) {}

const std::vector<std::int64_t>& Ensemble::indices() const { return sample_->indices; }

void Ensemble::add(std::vector<double> values, Kind kind) {
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = std::isfinite(values[i]) ? values[i] - sample_->values[i] : std::numeric_limits<double>::infinity();
  members_.push_back({std::move(values), kind});
}

void Ensemble::add(const Tensor& member, Kind kind) {
  std::vector<double> values;
  for (const std::int64_t index : indices()) values.push_back(real_at(member, index));
  add(std::move(values), kind);
}

Overall Ensemble::test() const {
  const Sample& sample = *sample_;
  const std::size_t count = sample.values.size();
  if (count == 0 || members_.empty()) return {};

  // Errors count in units of how far the members moved their element, so that no few elements outweigh the rest.
  std::vector<double> units(count);
  std::vector<double> seconds(count);
  double usual = 0;
  for (const Member& member : members_) {
    const Tensor errors = Tensor::borrow(DType::Float64, {std::ssize(units)}, member.errors.data());
    usual = std::max(usual, after_choice_ ? rms(errors) : typical(errors));
    for (std::size_t i = 0; i < count; ++i) {
      seconds[i] = std::max(seconds[i], std::min(units[i], std::fabs(member.errors[i])));
      units[i] = std::max(units[i], std::fabs(member.errors[i]));
    }
  }
  if (usual == 0) return {};
  std::vector<double> finite;
  for (std::size_t i = 0; i < count; ++i) {
    seconds[i] = std::max({seconds[i], usual, is_real(dtype_) ? spacing_of(dtype_, sample.values[i]) / 4 : 0});
    units[i] = std::max(units[i], seconds[i]);
    if (std::isfinite(units[i])) finite.push_back(units[i]);
  }
  Directions directions = directions_of(sample, units);

  double noise = 0;
  std::array<Leeway, kWays> leeways;
  const auto draws = static_cast<double>(std::ranges::count(members_, Kind::Random, &Member::kind));
  for (const Member& member : members_) {
    std::vector<double> errors(count);
    for (std::size_t i = 0; i < count; ++i) {
      // A candidate has no say in the units, so a draw that stands for one is measured in those of the others.
      const bool largest = member.kind == Kind::Random && std::fabs(member.errors[i]) == units[i];
      if (std::isfinite(units[i]))
        errors[i] = std::clamp(member.errors[i] / (largest ? seconds[i] : units[i]), -kSigmas, kSigmas);
    }
    noise = std::max(noise, rms_of(errors));
    for (std::size_t way = 0; way < kWays; ++way) {
      const double lean = lean_of(sample, errors, directions[way]).total();
      Leeway& leeway = leeways[way];
      if (member.kind == Kind::Random) {
        leeway.chance = std::hypot(leeway.chance, lean / std::sqrt(draws));
      } else {
        leeway = {leeway.chance, std::max(leeway.below, -lean), std::max(leeway.above, lean)};
      }
    }
  }
  const double loudest = std::hypot(kNoiseFactor * noise, kSigmas * std::sqrt(kStrays / static_cast<double>(count)));
  const double largest_rms = loudest * rms_of(finite);
  return {[=, sample = sample_, units = std::move(units), directions = std::move(directions)](const Judge& judge,
                                                                                              const Tensor& actual) {
            const std::vector<double> errors = errors_in(units, *sample, actual, judge.criterion().least);
            Departure worst;
            keep_worse(worst, Departure::Kind::Noisy, rms_of(errors), loudest);
            for (std::size_t way = 0; way < kWays; ++way) {
              const Tally lean = lean_of(*sample, errors, directions[way]);
              const Leeway& leeway = leeways[way];
              const bool positive = lean.total() > 0;
              keep_worse(worst, kLeans[way][positive ? 1 : 0], std::fabs(lean.total()),
                         kSignificant * std::max(leeway.chance, lean.error()) + kLeanOfNoise * noise +
                             kFurther * (positive ? leeway.above : leeway.below));
            }
            return worst;
          },
          2 * finite.size() > count && loudest < kSigmas ? largest_rms : std::numeric_limits<double>::infinity()};
}

Overall rounds_to_nearest(Sharing sharing) {
  return {[sharing](const Judge& judge, const Tensor& actual) {
    // Truncating moves half of all elements. A lean of fewer than this share is no way of rounding.
    constexpr double kLeastShare = 1.0 / 16;
    const Tensor& expected = judge.expected().tensor();
    const Sample sample = sample_of(expected, Ensemble::kMostSampled / 2);
    const std::int64_t row = sharing == Sharing::Rows && expected.rank() > 0 ? expected.shape().back() : 1;
    std::array<Tally, kWays> by_value;
    std::array<Tally, kWays> by_row;
    std::vector<std::size_t> counted;
    for (std::size_t i = 0; i < sample.values.size(); ++i) {
      const double value = sample.values[i];
      const double error = real_at(actual, sample.indices[i]) - value;
      if (value != 0) counted.push_back(i);
      if (value == 0 || error == 0 || !std::isfinite(error)) continue;
      for (std::size_t way = 0; way < kWays; ++way) {
        const double vote = (error > 0) == (way == 1 || value > 0) ? 1 : -1;
        by_value[way].add(group_of(value), vote);
        by_row[way].add(sample.indices[i] / row, vote);
      }
    }
    const double least = kLeastShare * static_cast<double>(counted.size());
    Departure worst;
    if (std::max(std::fabs(by_value[0].total()), std::fabs(by_value[1].total())) <= least) return worst;
    // The float32 arithmetic behind a result may lean as far as its budget goes, and tips that share of the roundings.
    double tipped = 0;
    for (const std::size_t i : counted) {
      const double ulp = ulp_of(expected.dtype(), sample.values[i]);
      tipped += std::clamp(judge.allowed_at(sample.indices[i]) / ulp - 1, 0.0, 1.0);
    }
    for (std::size_t way = 0; way < kWays; ++way) {
      const double votes = by_value[way].total();
      keep_worse(worst, kLeans[way][votes > 0 ? 1 : 0], std::fabs(votes),
                 tipped + std::max({least, kSignificant * by_value[way].error(), kSignificant * by_row[way].error()}));
    }
    return worst;
  }};
}

Overall errs_like_half_accumulator(const Tensor& expected, const Budget& budget) {
  constexpr std::int64_t kTermsEmulated = 1 << 18;
  constexpr std::int64_t kLeastEmulated = 128;
  Ensemble ensemble(
      expected, false,
      std::clamp(kTermsEmulated / std::max<std::int64_t>(budget.count, 1), kLeastEmulated, Ensemble::kMostSampled));
  std::vector<double> forward;
  std::vector<double> backward;
  std::vector<double> drawn;
  for (const std::int64_t index : ensemble.indices()) {
    Sum sum;
    budget.terms(index, sum);
    const HalfSum first = add_in_half(sum, Order::Forward);
    const HalfSum second = add_in_half(sum, Order::Backward);
    forward.push_back(first.total);
    backward.push_back(second.total);
    drawn.push_back(real_at(expected, index) +
                    std::max(first.deviation, second.deviation) * random_sign(0, static_cast<std::uint32_t>(index)));
  }
  // A sum that stalls, because its terms vanish beside it, leans.
  ensemble.add(std::move(forward), Ensemble::Kind::Leaning);
  ensemble.add(std::move(backward), Ensemble::Kind::Leaning);
  ensemble.add(std::move(drawn), Ensemble::Kind::Random);
  return ensemble.test();
}

Overall is_featureless(double largest_rms) {
  return {[largest_rms](const Judge& judge, const Tensor& actual) {
            // The transforms' rounded constants give a slope of a few u.
            constexpr double kLeanInUnits = 16;
            // A fault in a 64th of the elements leans by an eighth of its RMS. In fewer, they are outliers.
            constexpr double kLeanOfOwn = 1.0 / 8;
            // The largest of a million of Winograd's errors is about four times their 99th percentile.
            constexpr double kOutlier = 12;
            const Tensor& expected = judge.expected().tensor();
            Departure worst;
            // A half's own rounding is far larger than these errors, and hides them in all but the smallest elements.
            if (is_half(expected.dtype())) return worst;
            const Sample sample = sample_of(expected, expected.size());
            const std::vector<double> bounds = judge.criterion().deviations.to_reals();
            std::vector<double> errors;
            std::vector<double> shares;
            // The plain formula's roundings happen too, and are all there is where a bias outweighs the sum.
            std::vector<double> plain;
            for (std::size_t i = 0; i < sample.values.size(); ++i) {
              const std::int64_t index = sample.indices[i];
              const double allowed = judge.allowed_at(index);
              errors.push_back(real_at(actual, index) - sample.values[i]);
              plain.push_back(allowed / kSigmas - bounds[index]);
              if (bounds[index] > 0) shares.push_back(std::fabs(errors.back()) / allowed);
            }
            if (shares.empty()) return worst;
            keep_worse(worst, Departure::Kind::Noisy, rms_of(errors), std::hypot(largest_rms, rms_of(plain)));
            const Directions directions = directions_of(sample, std::vector<double>(errors.size(), 1));
            for (std::size_t way = 0; way < kWays; ++way) {
              const Tally lean = lean_of(sample, errors, directions[way]);
              keep_worse(worst, kLeans[way][lean.total() > 0 ? 1 : 0], std::fabs(lean.total()),
                         kSignificant * lean.error() + kLeanOfOwn * rms_of(errors) +
                             kLeanInUnits * unit_of(expected.dtype()) * rms_of(sample.values));
            }
            const auto high = shares.begin() + (std::ssize(shares) - 1) * 99 / 100;
            std::ranges::nth_element(shares, high);
            keep_worse(worst, Departure::Kind::Noisy, std::ranges::max(shares), kOutlier * *high);
            return worst;
          },
          largest_rms};
}

std::optional<double> resolution_of(const Judge& judge) {
  constexpr std::int64_t kSampled = 64;
  if (!judge.expected().is_tensor() || !is_real(judge.expected().dtype())) return {};
  const Tensor& expected = judge.expected().tensor();
  // A few elements would miss the signal of a sparse tensor.
  for (const std::int64_t most : {kSampled, Ensemble::kMostSampled}) {
    const Sample sample = sample_of(expected, most);
    std::vector<double> sizes;
    std::vector<double> allowed;
    double largest = 0;
    for (const double value : sample.values) largest = std::max(largest, std::fabs(value));
    for (std::size_t i = 0; i < sample.values.size() && largest > 0; ++i) {
      const double allowance = judge.allowed_at(sample.indices[i]);
      if (!std::isfinite(allowance)) continue;
      sizes.push_back(sample.values[i] / largest);
      allowed.push_back(allowance / largest);
    }
    const double signal = rms_of(sizes);
    const bool bounded = signal > 0 && 2 * sizes.size() > sample.values.size();
    const double resolution =
        bounded ? std::min({rms_of(allowed) / signal, judge.criterion().overall.largest_rms / largest / signal, 1.0})
                : 1;
    const bool last = most > kSampled || expected.size() <= kSampled;
    if (last && largest == 0) return {};
    if (last || resolution < 0x1p-7) return resolution;
  }
  return {};
}

}  // namespace nodediff
