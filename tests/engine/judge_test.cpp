#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "engine/diagnose/describe.h"
#include "engine/judge/compare.h"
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

TEST(Judge, AcquitsARepeatedTermAddedInOrderButNoLargerError) {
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
  // Steps of eight terms, each cut to a quarter of the sum's spacing, and the sum cut to float32.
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

TEST(Judge, AcquitsASumThatTakesItsChannelsInnermost) {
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

/// Normal values of this shape, changed by `change(value, index)` and rounded to bfloat16.
template <class Change>
Tensor halves(const Shape& shape, const Change& change) {
  std::vector<double> values(element_count(shape));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = change(normal(4, i), static_cast<std::int64_t>(i));
  return Tensor::of_reals(DType::BFloat16, shape, values);
}

template <class Change>
std::optional<Departure> departure_of(const Shape& shape, const Change& change) {
  const Comparison comparison = compare(halves(shape, [](double y, std::int64_t) { return y; }), halves(shape, change));
  EXPECT_EQ(comparison.passed(), !comparison.departure);
  return comparison.departure;
}

TEST(Residual, ShowsAGainFarBelowOneRounding) {
  EXPECT_FALSE(departure_of({250, 256}, [](double y, std::int64_t i) { return y * (1 + 1e-4 * normal(6, i)); }));
  EXPECT_EQ(departure_of({250, 256}, [](double y, std::int64_t) { return y * 1.0002; })->kind,
            Departure::Kind::Outward);
  EXPECT_EQ(departure_of({250, 256}, [](double y, std::int64_t) { return y * 0.9998; })->kind, Departure::Kind::Inward);
}

TEST(Residual, ShowsAGainInOneRowColumnOrChannel) {
  const Shape shape{2, 32, 16, 512};
  const auto noisy_but_for = [&](const auto& is_wrong) {
    return departure_of(
        shape, [&](double y, std::int64_t i) { return y * (is_wrong(i) ? 1.003 : 1 + 3e-3 * (uniform(6, i) - 0.5)); });
  };
  EXPECT_FALSE(noisy_but_for([](std::int64_t) { return false; }));
  EXPECT_TRUE(noisy_but_for([](std::int64_t i) { return i / 512 == 77; })->in_line);
  EXPECT_TRUE(noisy_but_for([](std::int64_t i) { return i % 512 == 77; })->in_line);
  EXPECT_TRUE(noisy_but_for([](std::int64_t i) { return i / (16 * 512) % 32 == 7; }));
}

TEST(Residual, CountsEqualValuesThatRoundAlikeOnce) {
  const std::vector<double> ones(4096, 1);
  EXPECT_TRUE(compare(floats(ones, DType::BFloat16), floats(std::vector(4096, 1 + 0x1p-7), DType::BFloat16)).passed());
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

/// The hint for a [2,4,8,8] tensor whose element i is changed to `change(values, i)`.
template <class Change>
std::string hint_for(const Change& change) {
  std::vector<double> right(512);
  for (std::size_t i = 0; i < right.size(); ++i) right[i] = static_cast<float>(normal(1, i));
  std::vector<double> given(right.size());
  for (std::size_t i = 0; i < right.size(); ++i) given[i] = change(right, i);
  const Shape shape{2, 4, 8, 8};
  return describe_failure(Judge(Tensor::of_reals(DType::Float32, shape, right), {{.relative = 1}}),
                          Tensor::of_reals(DType::Float32, shape, given))
      .hint;
}

TEST(Diagnosis, NamesWhereAndHowATensorIsWrong) {
  using Reals = std::vector<double>;
  EXPECT_EQ(hint_for([](const Reals& y, std::size_t i) { return i / 64 % 4 == 2 ? 0 : y[i]; }), "only in channel 2");
  EXPECT_EQ(hint_for([](const Reals& y, std::size_t i) { return i >= 256 ? y[i] * y[i] : y[i]; }),
            "only in batch item 1");
  EXPECT_EQ(hint_for([](const Reals& y, std::size_t i) { return i >= 505 ? 0 : y[i]; }),
            "only in the tail: the last 7 elements");
  EXPECT_EQ(hint_for([](const Reals& y, std::size_t i) { return i % 8 == 0 ? 0 : y[i - 1]; }),
            "shifted by 1 along axis 3");
  EXPECT_EQ(hint_for([](const Reals& y, std::size_t i) { return y[i / 256 * 256 + i % 4 * 64 + i % 256 / 4]; }),
            "transposed to channels last");
  EXPECT_EQ(hint_for([](const Reals& y, std::size_t i) { return y[i] > 1 ? kInfinity : y[i]; }),
            "overflow: infinite where the value is finite");
}

TEST(Diagnosis, SaysNothingWhereNoTestHolds) {
  EXPECT_EQ(hint_for([](const std::vector<double>& y, std::size_t i) { return y[i] * (1.01 + 0.01 * normal(2, i)); }),
            "");
}

}  // namespace
}  // namespace nodediff
