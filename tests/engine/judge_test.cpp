#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/judge/compare.h"
#include "engine/judge/screen.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Tensor floats(const std::vector<double>& values, DType dtype = DType::Float32) {
  return Tensor::of_reals(dtype, {std::ssize(values)}, values);
}

Comparison compare(const Tensor& expected, const Tensor& actual, const Budget& budget = {.relative = 1}) {
  return Judge(expected, {budget}).compare(actual);
}

TEST(Judge, AllowsEightUnitsOfTheScaleAndOneUlp) {
  // At 1, u is half an ulp.
  EXPECT_TRUE(compare(floats({1}), floats({1 + 5 * 0x1p-23})).passed());
  EXPECT_FALSE(compare(floats({1}), floats({1 + 6 * 0x1p-23})).passed());
  EXPECT_FALSE(compare(floats({1}), floats({1 + 0x1p-23}), {}).passed());
  EXPECT_TRUE(compare(floats({1}, DType::Float16), floats({1 + 0x1p-10}, DType::Float16)).passed());
  EXPECT_FALSE(compare(floats({1}, DType::Float16), floats({1 + 0x1p-9}, DType::Float16)).passed());
  EXPECT_FALSE(compare(floats({1}, DType::Float64), floats({1 + 1e-14}, DType::Float64)).passed());
}

TEST(Judge, ClassifiesFormAndNonFiniteValuesBeforeArithmetic) {
  EXPECT_EQ(compare(floats({1}), floats({1}, DType::Float16)).fault, FindingKind::Type);
  EXPECT_EQ(compare(floats({1}), floats({1, 1})).fault, FindingKind::Shape);
  EXPECT_TRUE(compare(floats({kNan, kInfinity, 0.0}), floats({-kNan, kInfinity, -0.0})).passed());
  for (const auto& [right, given] :
       {std::pair{kNan, 1.0}, {1.0, kNan}, {kInfinity, -kInfinity}, {kInfinity, 3e38}, {3e38, kInfinity}}) {
    EXPECT_EQ(compare(floats({right}), floats({given})).fault, FindingKind::NonFinite) << right << " " << given;
  }
}

TEST(Judge, HoldsIntegersExactlyBeyondFloat64AndAnyTolerance) {
  const auto big = [](std::int64_t offset) {
    return Tensor::of_integers(DType::Int64, {1}, {(std::int64_t{1} << 60) + offset});
  };
  const Comparison comparison = Judge(big(0), {.fixed = Tolerance{10, 1}}).compare(big(1));
  EXPECT_EQ(comparison.fault, FindingKind::Values);
  EXPECT_EQ(comparison.max_abs, 1);
}

TEST(Judge, PassesARepeatedTermAddedInOrderButNoLargerError) {
  constexpr std::int64_t kCount = 100000;
  const float term = 0.1F;
  float in_order = 0;
  for (std::int64_t i = 0; i < kCount; ++i) in_order += term;
  const Budget budget{.terms = [&](std::int64_t, Sum& sum) { sum.terms.assign(kCount, term); }, .count = kCount};
  const Tensor right = floats({double{term} * kCount});
  const Comparison comparison = compare(right, floats({in_order}), budget);
  EXPECT_TRUE(comparison.passed());
  EXPECT_GT(comparison.gain, 1);
  EXPECT_FALSE(compare(right, floats({double{term} * kCount * 1.01}), budget).passed());
}

TEST(Judge, AllowsTheCutsOfATensorCoreOnlyWhereThereIsOne) {
  // Blocks of eight terms, each cut to a quarter of the sum's spacing, and the sum cut to float32.
  const auto cut = [](double value, double spacing) { return std::trunc(value / spacing) * spacing; };
  std::vector<double> terms;
  double exact = 0;
  double total = 0;
  for (int i = 0; i < 4096; ++i) {
    exact += terms.emplace_back(static_cast<float>(std::exp(4 * uniform(3, i))));
    total += cut(terms.back(), spacing_of(DType::Float32, total) / 4);
    if (i % 8 == 7) total = cut(total, spacing_of(DType::Float32, total));
  }
  Budget budget{.terms = [&](std::int64_t, Sum& sum) { sum.terms = terms; }, .count = std::ssize(terms)};
  EXPECT_FALSE(compare(floats({exact}), floats({total}), budget).passed());
  budget.accumulator = Accumulator::TensorCore;
  EXPECT_TRUE(compare(floats({exact}), floats({total}), budget).passed());
}

TEST(Judge, PassesASumThatTakesItsChannelsInnermost) {
  // Each channel's two taps cancel, so the partial sums are small in one order and large in the other.
  std::vector<double> terms;
  for (int channel = 0; channel < 2048; ++channel) {
    const double term = static_cast<float>(1 + uniform(5, channel));
    terms.insert(terms.end(), {term, static_cast<float>(-term * (1 + 0x1p-12))});
  }
  double exact = 0;
  for (const double term : terms) exact += term;
  const auto budget = [&](std::int64_t taps) {
    return Budget{.terms = [&, taps](std::int64_t, Sum& sum) { sum = {terms, 0, taps}; }, .count = std::ssize(terms)};
  };
  // The partial sums have an RMS of 1,770 there, so 4,096 roundings of u |S| / sqrt(3) add up to 0.004.
  EXPECT_FALSE(compare(floats({exact}), floats({exact + 0.004}), budget(1)).passed());
  EXPECT_TRUE(compare(floats({exact}), floats({exact + 0.004}), budget(2)).passed());
}

TEST(Formats, RoundTiesEachWayAndLeaveWhatWouldOverflow) {
  const auto round = [](double value, Format format, Direction direction) {
    round_all({&value, 1}, format, direction);
    return value;
  };
  EXPECT_EQ(round(1 + 0x1p-11, Format::Tf32, Direction::ToEven), 1);
  EXPECT_EQ(round(-1 - 0x1p-11, Format::Tf32, Direction::TiesAway), -1 - 0x1p-10);
  EXPECT_EQ(round(2 - 0x1p-20, Format::Tf32, Direction::TowardZero), 2 - 0x1p-10);
  EXPECT_EQ(round(0x1.8p-24, Format::Float16, Direction::ToEven), 0x1p-23);
  EXPECT_EQ(round(17.5, Format::Float8E4M3, Direction::ToEven), 18);
  EXPECT_EQ(round(1e6, Format::Float16, Direction::ToEven), 1e6);
}

TEST(Judge, ListsEveryWrongElementInOrder) {
  std::vector<double> given(100000, 1);
  given[70000] = 3;
  given[5] = kNan;
  given[1024] = 1 + 5 * 0x1p-23;
  const auto wrong = Judge(floats(std::vector<double>(100000, 1)), {{.relative = 1}}).wrong_elements(floats(given));
  ASSERT_EQ(wrong.size(), 2);
  EXPECT_EQ(wrong[0].index, 5);
  EXPECT_TRUE(wrong[0].nonfinite);
  EXPECT_EQ(wrong[1].index, 70000);
  EXPECT_EQ(wrong[1].error, 2);
  EXPECT_EQ(wrong[1].allowed, 10 * 0x1p-24);
}

TEST(Budget, AddsUpThePartsOfAScale) {
  // 12 terms with squares of 3 that add up to 3: 12 (9 / 12 + 3 / 6) + (9 + 3) / 3 = 19.
  const Budget budget{.relative = 2,
                      .floor = 5,
                      .scales = floats({7}),
                      .terms = [](std::int64_t, Sum&) {},
                      .count = 12,
                      .squares = floats({3})};
  EXPECT_NEAR(scale_at(budget, 0, -3), 6 + 5 + 7 + std::sqrt(19.0), 1e-12);
}

TEST(Budget, MovesEachElementByItsScaleEitherWayAndNoneToInfinity) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const Tensor values = floats(std::vector<double>(4096, 4), dtype);
    add_noise(values, {.relative = 1, .floor = 4}, 0.125, 1);
    const std::vector<double> moved = values.to_reals();
    EXPECT_EQ(std::ranges::count(moved, 3) + std::ranges::count(moved, 5), 4096);
    EXPECT_NEAR(std::ranges::count(moved, 3), 2048, 5 * 32);
    const Tensor masks = floats(std::vector<double>(64, lowest_of(dtype)), dtype);
    add_noise(masks, {.relative = 1}, 0.125, 1);
    EXPECT_EQ(std::ranges::min(masks.to_reals()), lowest_of(dtype));
  }
}

TEST(Screen, BoundsEachElementJustBelowWhatItIsAllowed) {
  const std::vector<double> values{0, 0x1p-20, -0.75, 3, 1000};
  const Tensor sizes = floats({1, 2, 3, 4, 5});
  const Budget of_sums{
      .terms = [](std::int64_t, Sum&) {}, .count = 64, .squares = sizes, .accumulator = Accumulator::TensorCore};
  for (const Criterion& criterion :
       std::vector<Criterion>{{{.relative = 1}},
                              {{.floor = 2, .scales = sizes}},
                              {of_sums},
                              {.budget = {.relative = 1}, .format = Format::BFloat16},
                              {.deviations = sizes, .typical_deviation = 3, .level = 0.5},
                              {.budget = {.relative = 1}, .fixed = Tolerance{1e-9, 1e-8}}}) {
    for (const DType dtype : {DType::Float32, DType::Float16}) {
      const Judge judge(floats(values, dtype), criterion);
      const std::vector<double> bounds = lower_bounds(floats(values, dtype), criterion).to_reals();
      for (std::int64_t i = 0; i < std::ssize(values); ++i) {
        EXPECT_LE(bounds[i], judge.allowed_at(i)) << i;
        EXPECT_GE(bounds[i], 0.99 * judge.allowed_at(i)) << i;
      }
    }
  }
}

}  // namespace
}  // namespace nodediff
