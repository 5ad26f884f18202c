#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "engine/diagnose/describe.h"
#include "engine/support/random.h"
#include "engine/support/remarks.h"

namespace nodediff {
namespace {

const Shape kShape{2, 3, 8, 8};

double right(std::int64_t i) { return 2 + uniform(1, i); }

Finding finding_for(const std::function<double(std::int64_t)>& given) {
  const auto tensor = [](const auto& at) {
    std::vector<double> values(element_count(kShape));
    for (std::int64_t i = 0; i < std::ssize(values); ++i) values[i] = at(i);
    return Tensor::of_reals(DType::Float32, kShape, values);
  };
  return describe_failure(Judge(tensor(right), {.budget = {.relative = 1}}), tensor(given));
}

/// Each diagnosis as its code and parameters.
std::string codes_for(const std::function<double(std::int64_t)>& given) {
  std::string codes;
  for (const Remark& diagnosis : finding_for(given).diagnoses) {
    codes += (codes.empty() ? "" : ", ") + diagnosis.code;
    for (const std::string& parameter : diagnosis.parameters) codes += " " + parameter;
  }
  return codes;
}

TEST(Diagnoses, NameWhatWasDoneToTheValues) {
  EXPECT_EQ(codes_for([](std::int64_t) { return 0; }), "all-zeros");
  EXPECT_EQ(codes_for([](std::int64_t i) { return 1.5 * right(i); }), "scaled 1.5");
  EXPECT_EQ(codes_for([](std::int64_t i) { return right(i) - 0.25; }), "offset -0.25");
  EXPECT_EQ(codes_for([](std::int64_t) { return NAN; }), "nan-for-number");
  EXPECT_EQ(codes_for([](std::int64_t i) { return right(i / 64 * 64 + i % 8 * 8 + i % 64 / 8); }), "transposed");
}

TEST(Diagnoses, NameWhereTheWrongElementsLie) {
  const auto only = [](const auto& is_wrong) {
    return codes_for([&](std::int64_t i) { return is_wrong(i) ? 10 + 5 * uniform(2, i) : right(i); });
  };
  EXPECT_EQ(only([](std::int64_t i) { return i == 77; }), "single-element");
  EXPECT_EQ(only([](std::int64_t i) { return i / 64 % 3 == 1; }), "in-channel 1");
  EXPECT_EQ(only([](std::int64_t i) { return i < 192; }), "in-batch-item 0");
  EXPECT_EQ(only([](std::int64_t i) { return i % 8 == 3; }), "at-index 3 the last axis");
  EXPECT_EQ(only([](std::int64_t i) { return i % 8 >= 6; }), "in-row-tails 2");
  EXPECT_EQ(only([](std::int64_t i) { return i % 8 == 0 || i % 64 < 8; }), "at-border");
  EXPECT_EQ(only([](std::int64_t i) { return uniform(3, i) < 0.3; }), "");
}

/// The hint for a [2,4,8,8] tensor whose element i is changed to `change(values, i)`.
template <class Change>
std::string hint_for(const Change& change) {
  std::vector<double> values(512);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(normal(1, i));
  std::vector<double> given(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) given[i] = change(values, i);
  const Shape shape{2, 4, 8, 8};
  return describe_failure(Judge(Tensor::of_reals(DType::Float32, shape, values), {{.relative = 1}}),
                          Tensor::of_reals(DType::Float32, shape, given))
      .hint;
}

TEST(Diagnoses, NamesWhereAndHowATensorIsWrong) {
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
  EXPECT_EQ(hint_for([](const Reals& y, std::size_t i) { return y[i] > 1 ? INFINITY : y[i]; }),
            "overflow: infinite where the value is finite");
}

TEST(Diagnoses, SayNothingWhereNoTestHolds) {
  const Finding finding = finding_for([](std::int64_t i) { return right(i) * (1.01 + 0.01 * normal(2, i)); });
  EXPECT_EQ(finding.wrong, element_count(kShape));
  EXPECT_EQ(finding.hint, "");
}

TEST(Diagnoses, BecomeOneHintInWhichParametersStayText) {
  Finding finding = finding_for([](std::int64_t i) { return i == 5 ? INFINITY : right(i); });
  lead_with(finding, remark(Code::Unsteady));
  end_with(finding, remark(Code::Failed, {"{} {0}"}));
  EXPECT_EQ(finding.hint,
            "the result changes between identical runs; in this one: overflow: infinite where the value is finite, a "
            "single element, failed: {} {0}");
}

}  // namespace
}  // namespace nodediff
