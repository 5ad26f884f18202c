#include "engine/arithmetic/shadow.h"

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "engine/judge/compare.h"
#include "engine/judge/shadow_judge.h"
#include "executors/cpu/cpu.h"
#include "nodediff/builder.h"

namespace nodediff {
namespace {

/// The last node's result in one shadow of a chain of operators, each fed `x` or the one before, then `x` again.
Tensor shadow_of(const std::vector<Operator>& chain, const Tensor& x, const ShadowOptions& options,
                 const Arithmetics& arithmetics = {}) {
  GraphBuilder builder;
  std::string last = builder.input("x", x.dtype(), x.shape());
  for (const Operator& op : chain) {
    const bool binary = op.type == "Mul" || op.type == "Div";
    last = builder.node(op, binary ? std::vector<std::string>{last, "x"} : std::vector{last});
  }
  const auto graph = builder.build();
  const Structure structure(*graph);
  Reference reference(*graph, cpu::oracle());
  reference.pin(graph->inputs[0], x);
  reference.get(graph->outputs);
  const CheckSettings settings;
  return run_shadow({*graph, structure, reference, settings}, {.fitted = arithmetics}, whole_window(*graph).nodes,
                    graph->outputs, options)[graph->outputs[0]]
      .tensor();
}

Tensor filled(DType dtype, double value) { return Tensor::of_reals(dtype, {64}, std::vector<double>(64, value)); }

TEST(Shadows, RepeatThemselvesAndDifferFromEachOtherByRoundingOnly) {
  const Tensor x = filled(DType::Float32, 0.7F);
  std::set<std::vector<double>> seen;
  for (int index = 0; index < kAllShadows; ++index) {
    const std::vector<double> values = shadow_of({{"Exp"}}, x, shadow_options(index)).to_reals();
    EXPECT_EQ(values, shadow_of({{"Exp"}}, x, shadow_options(index)).to_reals());
    for (const double value : values) EXPECT_NEAR(value, std::exp(double{0.7F}), 8 * 0x1p-24 * 2);
    seen.insert(values);
  }
  EXPECT_EQ(seen.size(), kAllShadows);
}

TEST(Shadows, LeaveMovedElementsAlone) {
  const Tensor x = filled(DType::Float32, 0.7);
  EXPECT_TRUE(identical(shadow_of({{"Identity"}, {"Transpose"}}, x, shadow_options(1)), x));
}

TEST(Shadows, FlipAValueOnATieBothWays) {
  // 0.5 squared is 0.25, and that over 0.5 lies on the tie between 0 and 1.
  const auto rounded = [](int direction) {
    return shadow_of({{"Mul"}, {"Div"}, {"Round"}}, filled(DType::Float32, 0.5), {.direction = direction}).to_reals();
  };
  EXPECT_EQ(rounded(1), std::vector<double>(64, 1));
  EXPECT_EQ(rounded(-1), std::vector<double>(64, 0));
}

TEST(Shadows, OneHasTheRangeOfAFusedKernel) {
  const Tensor x = filled(DType::Float32, 1e30);
  EXPECT_TRUE(std::isinf(shadow_of({{"Mul"}, {"Div"}}, x, {}).to_reals()[0]));
  EXPECT_NEAR(shadow_of({{"Mul"}, {"Div"}}, x, {.carrier = DType::Float64}).to_reals()[0], 1e30, 1e25);
}

TEST(Shadows, LeaveNoMoreDoubtThanTheLargestErrorOfWhatPassed) {
  // Adding and taking away 4096 may cost 2e-4, so the resolution is coarse.
  GraphBuilder builder;
  const std::string x = builder.input("x", DType::Float32, {64});
  const std::string big = builder.input("big", DType::Float32, {64});
  builder.node({"Sub"}, {builder.node({"Add"}, {x, big}), big});
  const auto graph = builder.build();
  const Structure structure(*graph);
  Reference reference(*graph, cpu::oracle());
  reference.pin(graph->inputs, Values{filled(DType::Float32, 1), filled(DType::Float32, 4096)});
  const CheckSettings settings;
  ShadowJudge judge({*graph, structure, reference, settings}, whole_window(*graph).nodes, graph->outputs, {});
  for (const double error : {0x1p-16, 0x1p-10}) {
    const Tensor given = filled(DType::Float32, 1);
    given.span<float>()[5] += static_cast<float>(error);
    const Judgement judgement = judge.judge({given}, Effort::Full);
    ASSERT_TRUE(judgement.passed());
    EXPECT_GT(judgement.resolution, 0x1p-10);
    EXPECT_EQ(judgement.doubt(), error);
  }
}

TEST(Shadows, RoundToTheFormatThatWasFitted) {
  // The square of 1 + 2^-7 needs 15 bits, and bfloat16 has 8.
  const Tensor x = filled(DType::Float32, 1 + 0x1p-7);
  EXPECT_EQ(shadow_of({{"Mul"}}, x, {ShadowOptions::Kind::Rounded},
                      {{0, {.format = Format::BFloat16, .rounds_result = true}}})
                .to_reals()[0],
            1 + 0x1p-6);
}

}  // namespace
}  // namespace nodediff
