#include "engine/judge/residual.h"

#include <gtest/gtest.h>

#include <cmath>

#include "engine/judge/resolution.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

using Kind = Departure::Kind;

constexpr double kNoise = 1e-3;
constexpr std::int64_t kCount = 65536;
/// Seven standard errors of the mean of that noise. The values are about 1, so this is a gain too.
constexpr double kShown = 7 * kNoise / 256;

struct Errors {
  double noise = 0;
  double gain = 0;
  double offset = 0;
  std::uint64_t seed = 0;
};

/// Float64 values of either sign and of a size near 1, with these errors.
Tensor with(const Errors& errors, std::int64_t count = kCount) {
  std::vector<double> values(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const double value = (0.95 + 0.1 * uniform(1, i)) * (i % 2 == 0 ? 1 : -1);
    values[i] = value * (1 + errors.gain) + errors.offset + errors.noise * normal(mix(2, errors.seed), i);
  }
  return Tensor::of_reals(DType::Float64, {count}, values);
}

Departure tested(const Errors& errors, std::int64_t count = kCount) {
  return Ensemble(with({}, count)).test(Judge(with({}, count), {}), with(errors, count));
}

TEST(Residual, FailsASlopeOrAMeanAtSevenStandardErrors) {
  // The noise itself adds up to three standard errors.
  EXPECT_LT(tested({.noise = kNoise, .gain = kShown / 2, .offset = kShown / 2}).score, 1);
  for (const auto& [errors, kind] : {std::pair{Errors{.noise = kNoise, .gain = 4 * kShown}, Kind::Outward},
                                     {{.noise = kNoise, .gain = -4 * kShown}, Kind::Inward},
                                     {{.noise = kNoise, .offset = 4 * kShown}, Kind::Upward},
                                     {{.noise = kNoise, .offset = -4 * kShown}, Kind::Downward}}) {
    const Departure departure = tested(errors);
    EXPECT_EQ(departure.kind, kind);
    EXPECT_NEAR(departure.score, 4, 3.0 / 7);
    EXPECT_FALSE(departure.in_line);
  }
}

TEST(Residual, NeedsFiftyElementsToShowAnyBias) {
  // N equal errors add up to sqrt(N) times their norm.
  EXPECT_NEAR(tested({.offset = 0.1}, 36).score, 6.0 / 7, 0.01);
  EXPECT_NEAR(tested({.offset = 0.1}, 64).score, 8.0 / 7, 0.01);
}

TEST(Residual, AllowsTheBiasThatTheArithmeticHas) {
  const Judge judge(with({}), {.reach = {.bias = [](std::int64_t) { return 0.01; }}});
  EXPECT_LT(Ensemble(with({})).test(judge, with({.offset = 0.009})).score, 1);
  EXPECT_GT(Ensemble(with({})).test(judge, with({.offset = 0.011})).score, 1);
}

TEST(Residual, FailsTwiceTheNoiseOfOtherRightResultsOrThreeTimesBehindAChoice) {
  for (const auto& [errors, limit] : {std::pair{Ensemble::Errors::Dense, 2.0}, {Ensemble::Errors::Sparse, 3.0}}) {
    Ensemble ensemble(with({}), errors);
    for (std::uint64_t seed = 1; seed <= 8; ++seed) ensemble.add(with({.noise = kNoise, .seed = seed}));
    const Judge judge(with({}), {});
    EXPECT_LT(ensemble.test(judge, with({.noise = 0.85 * limit * kNoise})).score, 1);
    const Departure departure = ensemble.test(judge, with({.noise = 1.15 * limit * kNoise}));
    EXPECT_EQ(departure.kind, Kind::Noisy);
    EXPECT_GT(departure.score, 1);
    EXPECT_NEAR(ensemble.largest_rms() / kNoise, limit, 0.15 * limit);
  }
}

TEST(Residual, MeasuresHowMuchOfAFormulasNoiseIsThereWithoutAGain) {
  const Judge judge(with({}), {.reach = {.noise = [](std::int64_t) { return kNoise; }}});
  const Ensemble ensemble(with({}));
  EXPECT_NEAR(ensemble.level_of(judge, with({.noise = kNoise})), 1, 0.1);
  EXPECT_NEAR(ensemble.level_of(judge, with({.noise = kNoise / 4, .gain = kNoise})), 0.25, 0.025);
  EXPECT_NEAR(ensemble.level_of(judge, with({.gain = kNoise})), 0, 1e-6);
}

/// Normal values of this shape, changed by `change(value, index)` and rounded to bfloat16.
template <class Change>
Tensor halves(const Shape& shape, const Change& change) {
  std::vector<double> values(element_count(shape));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = change(normal(4, i), static_cast<std::int64_t>(i));
  return Tensor::of_reals(DType::BFloat16, shape, values);
}

template <class Change>
std::optional<Departure> departure_of(const Shape& shape, const Change& change) {
  const Comparison comparison =
      Judge(halves(shape, [](double y, std::int64_t) { return y; }), {{.relative = 1}}).compare(halves(shape, change));
  EXPECT_EQ(comparison.passed(), !comparison.departure);
  return comparison.departure;
}

TEST(Residual, ShowsAGainFarBelowOneRounding) {
  EXPECT_FALSE(departure_of({250, 256}, [](double y, std::int64_t i) { return y * (1 + 1e-4 * normal(6, i)); }));
  EXPECT_EQ(departure_of({250, 256}, [](double y, std::int64_t) { return y * 1.0002; }).value().kind,
            Departure::Kind::Outward);
  EXPECT_EQ(departure_of({250, 256}, [](double y, std::int64_t) { return y * 0.9998; }).value().kind,
            Departure::Kind::Inward);
}

TEST(Residual, ShowsAGainInOneRowColumnOrChannel) {
  const auto noisy_but_for = [&](const Shape& shape, const auto& is_wrong) {
    return departure_of(
        shape, [&](double y, std::int64_t i) { return y * (is_wrong(i) ? 1.003 : 1 + 3e-3 * (uniform(6, i) - 0.5)); });
  };
  EXPECT_FALSE(noisy_but_for({1024, 512}, [](std::int64_t) { return false; }));
  EXPECT_TRUE(noisy_but_for({1024, 512}, [](std::int64_t i) { return i / 512 == 77; }).value().in_line);
  EXPECT_TRUE(noisy_but_for({1024, 512}, [](std::int64_t i) { return i % 512 == 77; }).value().in_line);
  // Rows of 2 are too short to show it, and each column holds too little of it.
  EXPECT_TRUE(noisy_but_for({64, 128, 2, 2}, [](std::int64_t i) { return i / 4 % 128 == 7; }).value().in_line);
}

TEST(Residual, CountsEqualValuesThatRoundAlikeOnce) {
  const auto filled = [](double value) { return Tensor::of_reals(DType::BFloat16, {4096}, std::vector(4096, value)); };
  EXPECT_TRUE(Judge(filled(1), {{.relative = 1}}).compare(filled(1 + 0x1p-7)).passed());
}

Tensor filled(double value) { return Tensor::of_reals(DType::Float32, {100}, std::vector(100, value)); }

TEST(Resolution, IsAnElementsBoundOverItsValueAndAtMostOne) {
  // 8 u, and an ulp, which is 2 u at a power of two.
  EXPECT_NEAR(resolution_of_elements(Judge(filled(4), {{.relative = 1}})).value(), 10 * 0x1p-24, 1e-12);
  EXPECT_NEAR(resolution_of_elements(Judge(filled(4), {.fixed = Tolerance{0.5, 0.125}})).value(), 0.25, 1e-12);
  EXPECT_NEAR(resolution_of_noise(Judge(filled(4), {.deviations = filled(0.125)})).value(), 0.25, 1e-12);
  EXPECT_EQ(resolution_of_elements(Judge(filled(4), {.fixed = Tolerance{40, 0}})), 1);
  EXPECT_EQ(resolution_of_elements(Judge(filled(4), {})), 0);
}

TEST(Resolution, IsNothingForZerosAndIntegers) {
  EXPECT_FALSE(resolution_of_elements(Judge(filled(0), {{.relative = 1}})));
  EXPECT_FALSE(resolution_of_noise(Judge(Tensor::of_integers(DType::Int32, {1}, {7}), {})));
}

TEST(Resolution, OfTheSlopeFallsWithTheRootOfTheCount) {
  const Judge judge(with({}), {});
  const double shown = Ensemble(with({})).gain_shown(judge, with({.noise = kNoise})).value();
  // It adds the slope that is there, which a sample of 1,024 elements gives to three of their standard errors.
  EXPECT_GT(shown, 0.9 * kShown);
  EXPECT_LT(shown, kShown + 3 * kNoise / 32);
  EXPECT_FALSE(Ensemble(with({}, 36)).gain_shown(Judge(with({}, 36), {}), with({.noise = kNoise}, 36)));
}

}  // namespace
}  // namespace nodediff
