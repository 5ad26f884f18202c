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

TEST(Judge, AllowsATruncatingAccumulatorOnlyWhereOneIsDeclared) {
  std::vector<double> terms;
  double exact = 0;
  float truncated = 0;
  for (int i = 0; i < 4096; ++i) {
    terms.push_back(static_cast<float>(1 + uniform(3, i)));
    exact += terms.back();
    const double next = truncated + terms.back();
    truncated =
        static_cast<float>(next) > next ? std::nextafter(static_cast<float>(next), 0.0F) : static_cast<float>(next);
  }
  const Budget budget{.terms = [&](std::int64_t, Sum& sum) { sum.terms = terms; }, .count = std::ssize(terms)};
  EXPECT_FALSE(compare(floats({exact}), floats({truncated}), budget).passed());
  EXPECT_TRUE(Judge(floats({exact}), {budget, {.truncating = true}}).compare(floats({truncated})).passed());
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
