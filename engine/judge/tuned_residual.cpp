#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "engine/arithmetic/masks.h"
#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/judge/residual.h"
#include "engine/judge/sampling.h"
#include "engine/support/parallel.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

using Reals = std::vector<double>;
using Indices = std::vector<std::int64_t>;

/// A sum of errors with independent signs exceeds z times their norm with a probability under 2 exp(-z^2 / 2): 5e-11.
constexpr double kSignificant = 7;
/// So no shorter line can fail.
constexpr std::int64_t kShortestLine = 50;
/// A dozen totals of independent errors often have this many times the variance that they should.
constexpr double kByChance = 1.25;
/// A kernel that rounds four times where the arithmetic rounds once has twice its noise. A count of flipped codes
/// varies more.
constexpr double kNoiseFactor = 2;
constexpr double kSparseNoiseFactor = 3;
/// This many elements may be at their own bound, whatever the noise.
constexpr double kStrays = 2;
/// The share of the typical error by which ties may be biased, and by which a line of tiny values may.
constexpr double kBiasOfTies = 0.5;
constexpr double kBiasOfLine = 0.1;
/// No more of the elements lie so near a tie that an inner rounding may fall the other way.
constexpr double kSparseShare = 1.0 / 64;
/// The 90th percentile and the median of a normal error's size.
constexpr double kNinetieth = 1.645;
constexpr double kMedian = 0.674;
constexpr std::size_t kLeastStratum = 32;

constexpr std::int64_t kSampledInLine = 256;

enum Way : std::size_t { kSlope, kMean };
constexpr Departure::Kind kBiases[2][2]{{Departure::Kind::Inward, Departure::Kind::Outward},
                                        {Departure::Kind::Downward, Departure::Kind::Upward}};

/// Of the errors times their weights, along one line.
struct Moment {
  double total = 0;
  double squares = 0;

  void operator+=(const Moment& other) {
    total += other.total;
    squares += other.squares;
  }
};
/// For the slope and for the mean, by line.
using Sums = std::array<std::vector<Moment>, 2>;

NODEDIFF_VECTORISED Moment moment_of(std::span<const double> terms) {
  constexpr std::size_t kLanes = 8;
  std::array<double, kLanes> totals{};
  std::array<double, kLanes> squares{};
  for (; terms.size() >= kLanes; terms = terms.subspan(kLanes)) {
#pragma GCC unroll 1
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      totals[lane] += terms[lane];
      squares[lane] += terms[lane] * terms[lane];
    }
  }
  Moment all;
  for (const double term : terms) all += {term, term * term};
  for (std::size_t lane = 0; lane < kLanes; ++lane) all += {totals[lane], squares[lane]};
  return all;
}

/// Each term to a line of its own.
NODEDIFF_VECTORISED void add_across(std::span<const double> terms, Moment* __restrict lines) {
  for (std::size_t i = 0; i < terms.size(); ++i) lines[i] += {terms[i], terms[i] * terms[i]};
}

double quantile_of(Reals values, double share) {
  if (values.empty()) return 0;
  const auto at = values.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, at);
  return *at;
}

/// Without what a tolerance accepts.
double error_of(double given, double right, const Tolerance& least) {
  return std::copysign(std::max(std::fabs(given - right) - least.atol - least.rtol * std::fabs(right), 0.0),
                       given - right);
}

/// Errors count relative to their value plus the typical one, so that neither outliers nor zeros outweigh the rest.
double weight_of(double value, double usual, std::size_t way) {
  const double inverse = 1 / (std::fabs(value) + usual);
  return inverse > 0 ? (way == kSlope ? value * inverse * inverse : inverse) : 0;
}

NODEDIFF_VECTORISED void weigh(std::span<const double> right, const double* given, const Tolerance least, double usual,
                               double* __restrict slopes, double* __restrict means) {
  for (std::size_t i = 0; i < right.size(); ++i) {
    const double inverse = 1 / (std::fabs(right[i]) + usual);
    const double term = error_of(given[i], right[i], least) * inverse;
    const bool counts = std::fabs(term) <= 1;
    means[i] = counts ? term : 0;
    slopes[i] = counts ? term * right[i] * inverse : 0;
  }
}

/// The elements that share a rounding error are equal, and so is all that their budget knows of them.
std::uint64_t group_of(const Judge& judge, std::int64_t index, double value) {
  const Budget& budget = judge.criterion().budget;
  const Tensor& more = budget.squares ? budget.squares : budget.scales;
  return mix(std::bit_cast<std::uint64_t>(value), more ? std::bit_cast<std::uint64_t>(real_at(more, index)) : 0);
}

/// The standard error of a total whose terms are independent only between groups.
template <class Term>
double grouped_error(const Judge& judge, const Tensor& centre, const Indices& indices, const Term& term_at) {
  std::unordered_map<std::uint64_t, double> groups;
  for (const std::int64_t index : indices) {
    const double value = real_at(centre, index);
    if (const double term = term_at(index, value); term != 0 && std::fabs(term) <= 1)
      groups[group_of(judge, index, value)] += term;
  }
  double squares = 0;
  for (const auto& [group, total] : groups) squares += total * total;
  return std::sqrt(squares);
}

/// Positions sorted by these sizes, in thirds if there are enough.
std::vector<Indices> strata_of(Indices positions, const Reals& sizes) {
  if (positions.size() < 3 * kLeastStratum) return {positions};
  std::ranges::stable_sort(positions, {}, [&](std::int64_t i) { return sizes[i]; });
  const auto third = std::ssize(positions) / 3;
  return {{positions.begin(), positions.begin() + third},
          {positions.begin() + third, positions.end() - third},
          {positions.end() - third, positions.end()}};
}

void keep_worse(Departure& worst, Departure::Kind kind, double size, double limit) {
  if (size > worst.score * limit) worst = {kind, size / std::max(limit, std::numeric_limits<double>::min())};
}

}  // namespace

/// Element i lies on line i / inner % count of a family. The first family is the whole tensor.
struct Ensemble::Line {
  std::int64_t count;
  std::int64_t inner;
  std::int64_t number = 0;

  Indices elements(std::int64_t size, std::int64_t most) const {
    Indices indices = spread_over(size / count, most);
    for (std::int64_t& i : indices) i = (i / inner * count + number) * inner + i % inner;
    return indices;
  }
};

struct Ensemble::Member {
  /// At the sample.
  Reals errors;
  Sums sums;
};

struct Ensemble::Profile {
  Tensor centre;
  double usual;
  std::vector<Line> families;
  /// Without masked elements, and those that are not finite.
  Indices sample;
  Reals values;

  Reals errors_of(const Tensor& given, const Tolerance& least = {}) const {
    Reals errors(sample.size());
    for (std::size_t i = 0; i < errors.size(); ++i) errors[i] = error_of(real_at(given, sample[i]), values[i], least);
    return errors;
  }

  Sums sums_of(const Tensor& given, const Tolerance& least = {}) const {
    Sums sums;
    for (auto& way : sums)
      way.resize(std::transform_reduce(families.begin(), families.end(), 0, std::plus(),
                                       [](const Line& family) { return family.count; }));
    std::array<std::array<double, kChunk>, 4> buffers;
    for (std::int64_t begin = 0; begin < centre.size(); begin += kChunk) {
      const auto size = static_cast<std::size_t>(std::min(kChunk, centre.size() - begin));
      read_reals(centre, begin, {buffers[2].data(), size});
      read_reals(given, begin, {buffers[3].data(), size});
      weigh({buffers[2].data(), size}, buffers[3].data(), least, usual, buffers[kSlope].data(), buffers[kMean].data());
      for (const Way way : {kSlope, kMean}) add_terms({buffers[way].data(), size}, begin, sums[way].data());
    }
    return sums;
  }

  /// For the elements from `begin` on. `lines` holds those of each family in turn.
  void add_terms(std::span<const double> terms, std::int64_t begin, Moment* const lines) const {
    // Each family's runs are made of the shortest ones, but for those of one element.
    std::int64_t shortest = centre.size();
    for (Moment* own = lines; const Line& family : families) {
      if (family.inner > 1) shortest = std::min(shortest, family.inner);
      for (std::int64_t done = 0; family.inner == 1 && done < std::ssize(terms);) {
        const std::int64_t line = (begin + done) % family.count;
        const std::int64_t count = std::min(family.count - line, std::ssize(terms) - done);
        add_across(terms.subspan(done, count), own + line);
        done += count;
      }
      own += family.count;
    }
    for (std::int64_t index = begin; !terms.empty();) {
      const auto run = terms.first(std::min<std::size_t>(shortest - index % shortest, terms.size()));
      const Moment moment = moment_of(run);
      for (Moment* own = lines; const Line& family : families) {
        if (family.inner > 1) own[index / family.inner % family.count] += moment;
        own += family.count;
      }
      index += std::ssize(run);
      terms = terms.subspan(run.size());
    }
  }
};

Ensemble::Ensemble(const Tensor& centre, Errors errors) : errors_(errors) {
  Profile profile{centre, 1, {{1, std::max<std::int64_t>(centre.size(), 1)}}};
  const Shape& shape = centre.shape();
  const auto add_family = [&](std::int64_t count, std::int64_t inner) {
    if (count > 1 && centre.size() / count >= kShortestLine) profile.families.push_back({count, inner});
  };
  if (shape.size() > 1 && centre.size() > 0) {
    add_family(centre.size() / shape.back(), shape.back());
    add_family(shape.back(), 1);
    if (shape.size() > 2) add_family(shape[1], centre.size() / shape[0] / shape[1]);
  }
  const double level = mask_level(centre);
  for (const std::int64_t index : spread_over(centre.size(), kSampled)) {
    const double value = real_at(centre, index);
    if (!(std::fabs(value) < level)) continue;
    profile.sample.push_back(index);
    profile.values.push_back(value);
  }
  // The sample tells that well enough for a weight, unless the tensor is sparse.
  const Reals& values = profile.values;
  const bool is_dense = centre.size() > kSampled && std::ssize(values) - std::ranges::count(values, 0.0) > kSampled / 8;
  const double usual = is_dense ? typical(Tensor::borrow(DType::Float64, {std::ssize(values)}, values.data()))
                                : typical_unmasked(centre);
  if (usual > 0) profile.usual = usual;
  profile_ = std::make_shared<Profile>(std::move(profile));
}

void Ensemble::add(const Tensor& member) {
  Member added{profile_->errors_of(member), profile_->sums_of(member)};
  const Tensor errors = Tensor::borrow(DType::Float64, {std::ssize(added.errors)}, added.errors.data());
  typical_ = std::max(typical_, errors_ == Errors::Sparse ? rms(errors) : typical(errors));
  members_.push_back(std::make_shared<Member>(std::move(added)));
}

/// How far the members moved each element of the sample, and at least the typical one. Not finite where one gave no
/// number.
Reals Ensemble::units_without(const Member* left_out) const {
  const DType dtype = profile_->centre.declared();
  const auto others = static_cast<double>(members_.size() - (left_out != nullptr ? 1 : 0));
  Reals units(profile_->sample.size());
  for (std::size_t i = 0; i < units.size() && typical_ > 0; ++i) {
    double squares = 0;
    for (const auto& member : members_)
      squares += member.get() != left_out ? std::pow(member->errors[i] / typical_, 2) / others : 0 * member->errors[i];
    const double least = is_real(dtype) ? spacing_of(dtype, profile_->values[i]) / 4 : 0;
    units[i] = std::isfinite(squares) ? std::max(typical_ * std::sqrt(std::max(squares, 1.0)), least) : INFINITY;
  }
  return units;
}

/// The RMS that errors may have, and that these have, in the members' units. A candidate has no say in the units, so
/// each member is measured in those of the others.
double Ensemble::loudest(std::span<const double> errors, double& loudness) const {
  const auto size_in = [](const Reals& units, std::span<const double> values) {
    Reals shares(values.size());
    for (std::size_t i = 0; i < shares.size(); ++i)
      shares[i] =
          std::isnormal(units[i]) && std::isfinite(values[i]) ? std::clamp(values[i] / units[i], -kSigmas, kSigmas) : 0;
    return rms_of(shares);
  };
  const Reals biased = biased_ ? profile_->errors_of(biased_) : Reals();
  const auto count = static_cast<double>(members_.size());
  Reals sizes;
  double bias = 0;
  loudness = 0;
  for (const auto& member : members_) {
    const Reals units = units_without(member.get());
    sizes.push_back(size_in(units, member->errors));
    loudness += size_in(units, errors) / count;
    bias += size_in(units, biased) / count;
  }
  const double most = std::ranges::max(sizes) * (errors_ == Errors::Sparse ? kSparseNoiseFactor : kNoiseFactor);
  // Where many elements share a few roundings, the RMS itself varies from draw to draw.
  const double mean = total_of(sizes) / count;
  for (double& size : sizes) size -= mean;
  const double strays = kSigmas * std::sqrt(kStrays / static_cast<double>(profile_->sample.size()));
  return bias + std::hypot(std::max(most, members_.size() > 3 ? mean + kSigmas * rms_of(sizes) : 0), strays);
}

Departure Ensemble::test_rms(const Judge& judge, std::span<const double> errors) const {
  Departure worst;
  const Criterion& criterion = judge.criterion();
  if (!members_.empty()) {
    double loudness = 0;
    const double limit = loudest(errors, loudness);
    keep_worse(worst, Departure::Kind::Noisy, loudness, limit);
  } else if (criterion.reach.noise && criterion.reach.sparse) {
    double beyond = 0;
    for (std::size_t i = 0; i < errors.size(); ++i) {
      const std::int64_t index = profile_->sample[i];
      if (errors[i] != 0 && std::fabs(errors[i]) > judge.allowed_at(index) - kSigmas * criterion.reach.noise(index))
        ++beyond;
    }
    keep_worse(worst, Departure::Kind::Noisy, beyond, kStrays + kSparseShare * static_cast<double>(errors.size()));
  } else if (criterion.reach.noise) {
    Reals noises;
    for (const std::int64_t index : profile_->sample) noises.push_back(criterion.level * criterion.reach.noise(index));
    Indices all(errors.size());
    std::iota(all.begin(), all.end(), 0);
    for (const Indices& stratum : strata_of(all, noises)) {
      Reals shares;
      for (const std::int64_t i : stratum) {
        const std::int64_t index = profile_->sample[i];
        // Both the result and the right one were rounded.
        const double rounding =
            ulp_of(judge.expected().dtype(), profile_->values[i], criterion.format) / std::sqrt(6.0);
        const double bias = judge.budget_at(index) / kSigmas + criterion.reach.bias_at(index) / kNoiseFactor;
        const double share = errors[i] / std::hypot(noises[i], rounding, bias);
        if (std::isfinite(share)) shares.push_back(std::clamp(share, -kSigmas, kSigmas));
      }
      keep_worse(worst, Departure::Kind::Noisy, rms_of(shares),
                 std::hypot(kNoiseFactor, kSigmas * std::sqrt(kStrays / static_cast<double>(stratum.size()))));
    }
  }
  return worst;
}

/// The bias that the line's total may have in a right result.
double Ensemble::floor_of(const Judge& judge, const Line& line, std::size_t way) const {
  const Criterion& criterion = judge.criterion();
  const Tensor& centre = profile_->centre;
  const double usual = typical_ * (errors_ == Errors::Sparse ? kBiasOfTies : line.count > 1 ? kBiasOfLine : 0);
  // Noise that a line shares averages out over the lines.
  double shared = criterion.reach.shared > (way == kSlope ? Reach::Shared::Mean : Reach::Shared::Nothing)
                      ? kSigmas / 2
                      : criterion.reach.lost;
  if (line.count == 1 && profile_->families.size() > 1)
    shared /= std::sqrt(std::ranges::min(std::span(profile_->families).subspan(1), {}, &Line::count).count);
  const Indices indices = line.elements(centre.size(), kSampledInLine);
  const double refinement = judge.gain_if_refined(indices);
  double total = 0;
  for (const std::int64_t index : indices) {
    const double value = real_at(centre, index);
    // A line may be far noisier than the rest. The largest of an element's deviations is about twice their RMS.
    const double moved = errors_ == Errors::Sparse && line.count > 1 && criterion.deviations
                             ? kBiasOfTies * real_at(criterion.deviations, index) / 2
                             : 0;
    const double bias =
        refinement * judge.budget_at(index) + criterion.reach.bias_at(index) +
        criterion.level * (std::max(usual, moved) + (shared > 0 ? shared * criterion.reach.noise_at(index) : 0) +
                           (biased_ ? std::fabs(real_at(biased_, index) - value) : 0));
    const double term = std::fabs(weight_of(value, profile_->usual, way)) * bias;
    total += std::isfinite(term) ? std::min(term, 1.0) : 0;
  }
  return total * static_cast<double>(centre.size()) / static_cast<double>(line.count * std::ssize(indices));
}

Departure Ensemble::test_lines(const Judge& judge, const Tensor& actual) const {
  const Criterion& criterion = judge.criterion();
  const Sums sums = profile_->sums_of(actual, criterion.least);
  // A few members say little of the spread, so they pass only what is well within it.
  const auto count = static_cast<double>(members_.size());
  const double on_spread = criterion.level * std::min(kSigmas, 1.5 + 0.6 * count);
  Departure worst;
  for (std::size_t first = 0; Line line : profile_->families) {
    for (const Way way : {kSlope, kMean}) {
      // By line, the mean squares of the members' totals and of their standard errors.
      std::vector<Moment> spreads(line.count);
      Moment all;
      for (std::int64_t i = 0; i < line.count; ++i) {
        for (const auto& member : members_) {
          const Moment& own = member->sums[way][first + i];
          spreads[i] = {spreads[i].total + own.total * own.total / count, spreads[i].squares + own.squares / count};
        }
        all = {all.total + spreads[i].total, all.squares + spreads[i].squares};
      }
      const double sharing = all.squares > 0 ? all.total / all.squares : 0;
      for (line.number = 0; line.number < line.count; ++line.number) {
        const Moment& own = sums[way][first + line.number];
        // What the members' totals vary by beyond their standard errors comes from roundings that elements share.
        const auto [totals, errors] = spreads[line.number];
        const double shared =
            on_spread * std::sqrt(std::max(std::max(totals, sharing * errors) - kByChance * errors, 0.0));
        double limit = std::hypot(shared, kSignificant * std::sqrt(own.squares));
        const double floor = std::fabs(own.total) > limit ? floor_of(judge, line, way) : 0;
        // Members show what equal values share.
        if (std::fabs(own.total) > limit + floor && members_.empty()) {
          const auto term_at = [&](std::int64_t index, double value) {
            return weight_of(value, profile_->usual, way) * error_of(real_at(actual, index), value, criterion.least);
          };
          limit = std::max(limit, kSignificant * grouped_error(judge, profile_->centre,
                                                               line.elements(actual.size(), actual.size()), term_at));
        }
        keep_worse(worst, kBiases[way][own.total > 0 ? 1 : 0], std::fabs(own.total), limit + floor);
        if (worst.score > 1) return {worst.kind, worst.score, line.count > 1};
      }
    }
    first += line.count;
  }
  return worst;
}

Departure Ensemble::test(const Judge& judge, const Tensor& actual) const {
  if (profile_->sample.empty()) return {};
  const Departure bias = test_lines(judge, actual);
  if (bias.score > 1) return bias;
  const Departure noise = test_rms(judge, profile_->errors_of(actual, judge.criterion().least));
  return noise.score > bias.score ? noise : bias;
}

double Ensemble::level_of(const Judge& judge, const Tensor& actual) const {
  const Criterion& criterion = judge.criterion();
  const Reals& values = profile_->values;
  const Reals errors = profile_->errors_of(actual);
  const auto ulp_at = [&](std::int64_t i) { return ulp_of(actual.dtype(), values[i], criterion.format); };
  Reals gains;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::fabs(values[i]) >= profile_->usual / 4 && std::isfinite(errors[i])) gains.push_back(errors[i] / values[i]);
  }
  const double gain = quantile_of(gains, 0.5);
  Reals noises = units_without(nullptr);
  Indices telling;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::int64_t index = profile_->sample[i];
    const auto moved = [&](const auto& member) { return member->errors[i] != 0; };
    if (members_.empty()) noises[i] = criterion.reach.noise_at(index);
    const double hidden = std::max(ulp_at(i) / 4, judge.budget_at(index) / 16);
    if (std::isfinite(errors[i] + noises[i]) &&
        (members_.empty() ? noises[i] > hidden : std::ranges::any_of(members_, moved)))
      telling.push_back(static_cast<std::int64_t>(i));
  }
  if (telling.size() < kLeastStratum / 2) return 1;
  // Noise that accounts for a bias must be more than the rounding of a result with a gain.
  // That is under 0.75 ulp in nine elements of ten, and up to 1 where the centre was rounded too.
  const double ulps = !members_.empty() ? 0.75 : criterion.reach.shared == Reach::Shared::Slope ? 1 : 0;
  // So it is best seen where terms cancel, and it is many ulps.
  Indices clear;
  std::ranges::copy_if(telling, std::back_inserter(clear),
                       [&](std::int64_t i) { return noises[i] > 2 * ulps * ulp_at(i); });
  if (members_.empty() && clear.size() >= kLeastStratum) telling = clear;
  // Rounding keeps the order of values, so a bias too small to move most of them moves none the other way.
  std::array<double, 2> signs{};
  for (const std::int64_t i : telling) {
    const double sign = (errors[i] > 0 ? 1 : 0) - (errors[i] < 0 ? 1 : 0);
    signs = {signs[kSlope] + sign * std::copysign(1.0, values[i]), signs[kMean] + sign};
  }
  const auto is_against_bias = [&](std::int64_t i) {
    return members_.empty() && gain == 0 && errors[i] * values[i] * signs[kSlope] < 0 && errors[i] * signs[kMean] < 0;
  };
  double level = INFINITY;
  for (const Indices& stratum : members_.empty() ? strata_of(telling, noises) : std::vector<Indices>{telling}) {
    Reals shares;
    for (const std::int64_t i : stratum) {
      const double rounding = is_against_bias(i) ? 0 : ulps * ulp_at(i) / noises[i];
      shares.push_back(
          std::sqrt(std::max(std::pow((errors[i] - gain * values[i]) / noises[i], 2) - rounding * rounding, 0.0)));
    }
    level = std::min(level, quantile_of(shares, 0.9) / kNinetieth);
  }
  // Such noise must also be everywhere, as a fault in a few channels is not. Rounding may hide half an ulp of it.
  Reals plain;
  for (const std::int64_t i : members_.empty() && ulps > 0 ? telling : Indices())
    plain.push_back(std::max(std::fabs(errors[i]), ulp_at(i) / 2) / noises[i]);
  if (plain.size() >= kLeastStratum) level = std::min(level, kNoiseFactor * quantile_of(plain, 0.5) / kMedian);
  return level;
}

std::optional<double> Ensemble::gain_shown(const Judge& judge, const Tensor& actual) const {
  const Line& whole = profile_->families.front();
  const Indices indices = whole.elements(actual.size(), kSampledInLine * 4);
  const auto share_at = [&](std::int64_t /*index*/, double value) {
    return weight_of(value, profile_->usual, kSlope) * value;
  };
  double signal = 0;
  Moment own;
  for (const std::int64_t index : indices) {
    const double value = real_at(profile_->centre, index);
    const double term = weight_of(value, profile_->usual, kSlope) * (real_at(actual, index) - value);
    if (!std::isfinite(term)) continue;
    signal += share_at(index, value);
    own = {own.total + term, own.squares + term * term};
  }
  // A gain adds to the standard error too, which is taken from the errors themselves.
  const double left = signal - kSignificant * grouped_error(judge, profile_->centre, indices, share_at);
  if (!(left > signal / 4)) return {};
  const double sampled = static_cast<double>(indices.size()) / static_cast<double>(actual.size());
  return (std::fabs(own.total) + kSignificant * std::sqrt(own.squares * sampled) +
          sampled * floor_of(judge, whole, kSlope)) /
         (signal - (signal - left) * std::sqrt(sampled) * (left > signal / 2 ? 1 : 1 / std::sqrt(sampled)));
}

double Ensemble::largest_rms() const {
  if (members_.empty() || profile_->sample.empty()) return INFINITY;
  Reals units = units_without(nullptr);
  const auto open = std::erase_if(units, [](double unit) { return !std::isfinite(unit); });
  double loudness = 0;
  const double limit = loudest({}, loudness);
  return open < units.size() && limit < kSigmas ? limit * rms_of(units) : INFINITY;
}

}  // namespace nodediff
