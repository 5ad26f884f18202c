#include "engine/judge/fit.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "engine/support/random.h"
#include "executors/cpu/cpu.h"
#include "nodediff/builder.h"

namespace nodediff {
namespace {

constexpr std::int64_t kSide = 64;
using Names = std::vector<std::string>;

/// A float32 kernel that keeps so many bits of its operands, and has a fault that multiplies its results.
struct Kernel {
  int bits = 24;
  bool truncates = false;
  float gain = 1;

  float operand(std::uint64_t seed, std::int64_t index) const {
    const auto whole = std::bit_cast<std::uint32_t>(static_cast<float>(normal(seed, index)));
    const std::uint32_t unit = 1U << (24 - bits);
    const std::uint32_t to_even = unit == 1 || truncates ? 0 : unit / 2 - 1 + whole / unit % 2;
    return std::bit_cast<float>((whole + to_even) / unit * unit);
  }
};

template <class At>
Tensor matrix(const At& at) {
  std::vector<double> values(kSide * kSide);
  for (std::int64_t i = 0; i < std::ssize(values); ++i) values[i] = at(i);
  return Tensor::of_reals(DType::Float32, {kSide, kSide}, values);
}

/// The graph Relu(a b), whose product is node 0.
class Fit : public testing::Test {
 protected:
  Fit() {
    for (const std::uint64_t i : {0, 1})
      reference_.pin(graph_->inputs[i], matrix([&](std::int64_t index) { return Kernel().operand(i, index); }));
    reference_.get(graph_->outputs);
  }

  static Tensor product(const Kernel& kernel, float least = -INFINITY) {
    return matrix([&](std::int64_t i) {
      float sum = 0;
      for (std::int64_t k = 0; k < kSide; ++k)
        sum += kernel.operand(0, i / kSide * kSide + k) * kernel.operand(1, k * kSide + i % kSide);
      return std::max(sum * kernel.gain, least);
    });
  }

  Fitter of_product(const Arithmetic& allowed = {}) {
    const Node& node = graph_->nodes[0];
    return {context_, 0, *cpu::oracle().evaluate(node, reference_.get(node.inputs), {}), {allowed}};
  }
  Judgement alone(const Kernel& kernel, const Arithmetic& allowed = {}) {
    return of_product(allowed).judge({product(kernel)}, Effort::Full);
  }
  Judgement together(const Kernel& kernel, const Arithmetic& allowed = {}) {
    return Fitter(context_, {0, 1}, graph_->outputs, {allowed}).judge({product(kernel, 0)}, Effort::Full);
  }
  std::string diagnosis_of(const Kernel& kernel) {
    Fitter fitter = of_product();
    const Judgement judgement = fitter.judge({product(kernel)}, Effort::Full);
    const Allowance* found = judgement.passed() ? nullptr : fitter.diagnose(judgement, {});
    return judgement.passed() ? "right" : found != nullptr ? std::string(found->name) : "a fault";
  }

 private:
  static std::shared_ptr<const Graph> build() {
    GraphBuilder builder;
    const Names inputs{builder.input("a", DType::Float32, {kSide, kSide}),
                       builder.input("b", DType::Float32, {kSide, kSide})};
    builder.node({"Relu"}, Names{builder.node({"MatMul"}, inputs)});
    return builder.build();
  }

  std::shared_ptr<const Graph> graph_ = build();
  Structure structure_{*graph_};
  Reference reference_{*graph_, cpu::oracle()};
  CheckSettings settings_;
  Context context_{*graph_, structure_, reference_, settings_};
};

TEST_F(Fit, TakesTheTightestArithmeticThatPasses) {
  const Arithmetic both{.tf32 = true, .bf16 = true};
  for (const auto& [bits, names] : {std::pair{24, Names()}, {11, {"tf32"}}, {8, {"bf16"}}}) {
    const Judgement judgement = alone({bits}, both);
    EXPECT_TRUE(judgement.passed()) << bits;
    EXPECT_EQ(judgement.arithmetic, names);
  }
}

TEST_F(Fit, FindsWhichWayOperandsAreRounded) {
  EXPECT_EQ(alone({.bits = 11, .truncates = true}, {.tf32 = true}).fitted.direction, Direction::TowardZero);
}

TEST_F(Fit, RefusesAnArithmeticThatIsNotPermitted) {
  EXPECT_FALSE(alone({11}).passed());
  EXPECT_FALSE(alone({8}, {.tf32 = true}).passed());
}

TEST_F(Fit, ShowsAGainFarBelowTheRoundingOfTheOperands) {
  // Rounding to bfloat16 errs by up to 4e-3.
  EXPECT_FALSE(alone({.bits = 8, .gain = 1.0001F}, {.bf16 = true}).passed());
  EXPECT_FALSE(alone({.gain = 1.0001F}, {.bf16 = true}).passed());
}

TEST_F(Fit, NamesAnArithmeticOnlyIfItExplainsAllOfTheError) {
  EXPECT_EQ(diagnosis_of({}), "right");
  EXPECT_EQ(diagnosis_of({11}), "tf32");
  EXPECT_EQ(diagnosis_of({8}), "bf16");
  EXPECT_EQ(diagnosis_of({.gain = 1.001F}), "a fault");
  EXPECT_EQ(diagnosis_of({.bits = 11, .gain = 1.001F}), "a fault");
}

TEST_F(Fit, JudgesAWindowTheSameWay) {
  EXPECT_TRUE(together({}).passed());
  EXPECT_FALSE(together({.gain = 1.0001F}).passed());
  EXPECT_FALSE(together({11}).passed());
  EXPECT_TRUE(together({11}, {.tf32 = true}).passed());
  EXPECT_FALSE(together({.bits = 11, .gain = 1.001F}, {.tf32 = true}).passed());
}

TEST_F(Fit, StatesAResolutionOfWhichThreeTimesFails) {
  for (const int bits : {24, 11}) {
    const double resolution = alone({bits}, {.tf32 = true}).resolution.value();
    // With squares of 64 and y near 8, a sum's scale is 32, so 8 u of it are 32 u of y.
    EXPECT_GT(resolution, 16 * 0x1p-24);
    EXPECT_LT(resolution, 1e-4);
    EXPECT_FALSE(alone({.bits = bits, .gain = static_cast<float>(1 + 3 * resolution)}, {.tf32 = true}).passed());
  }
}

}  // namespace
}  // namespace nodediff
