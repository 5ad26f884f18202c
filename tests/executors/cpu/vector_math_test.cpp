#include "executors/cpu/kernels/vector_math.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <vector>

namespace nodediff::cpu {
namespace {

std::vector<double> arguments() {
  std::vector<double> values{0, INFINITY, -INFINITY, NAN};
  for (int step = -150 * 16; step < 128 * 16; ++step)
    values.insert(values.end(), {std::exp2(step / 16.0), -std::exp2(step / 16.0)});
  for (int step = -20000; step < 20000; ++step) values.push_back(step / 997.0);
  return values;
}

TEST(VectorMath, QuickFunctionsMatchTheCLibrary) {
  using enum op::Unary::Kind;
  const std::vector<double> inputs = arguments();
  for (const auto kind :
       {Abs, Relu, LeakyRelu, HardSigmoid, HardSwish, Exp, Sigmoid, Swish, Tanh, Erf, Gelu, GeluTanh}) {
    const op::Unary op{kind, 0.3, 0.4};
    std::vector<double> plain = inputs;
    std::vector<double> quick = inputs;
    apply_plainly(op, plain);
    ASSERT_TRUE(apply_quickly(op, quick));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const bool same = std::isnan(plain[i]) ? std::isnan(quick[i]) : plain[i] == quick[i];
      const bool close =
          std::isfinite(plain[i]) && std::fabs(quick[i] - plain[i]) <= 1e-10 * std::fabs(plain[i]) + 1e-90;
      ASSERT_TRUE(same || close) << "kind " << static_cast<int>(kind) << " at " << inputs[i] << " is off by "
                                 << quick[i] / plain[i] - 1;
    }
  }
}

TEST(VectorMath, SinesKeepTheirDigitsNearTheirZerosAndLeaveHugeAnglesToTheLibrary) {
  std::vector<double> inputs{0, 1e-30};
  for (int quarter = -600'000; quarter < 600'000; quarter += 7) {
    const double angle = quarter * std::numbers::pi / 2;
    inputs.insert(inputs.end(), {static_cast<float>(angle), angle + 0.7});
  }
  for (const auto kind : {op::Unary::Kind::Sin, op::Unary::Kind::Cos}) {
    std::vector<double> plain = inputs;
    std::vector<double> quick = inputs;
    apply_plainly({kind}, plain);
    ASSERT_TRUE(apply_quickly({kind}, quick));
    for (std::size_t i = 0; i < inputs.size(); ++i)
      ASSERT_NEAR(quick[i], plain[i], 1e-10 * std::fabs(plain[i])) << "at " << inputs[i];
    std::vector<double> huge{1, 1e20};
    EXPECT_FALSE(apply_quickly({kind}, huge));
    EXPECT_EQ(huge[0], 1);
  }
}

TEST(VectorMath, LanesCoverEveryLength) {
  std::vector<double> values;
  for (double n = 1; n < 40; ++n) {
    values.push_back(n);
    EXPECT_EQ(moments_of(values).total, n * (n + 1) / 2);
    EXPECT_EQ(moments_of(values, 1).squares, (n - 1) * n * (2 * n - 1) / 6);
    EXPECT_EQ(largest_of(values), n);
  }
}

}  // namespace
}  // namespace nodediff::cpu
