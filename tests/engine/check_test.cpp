#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>

#include "engine/check/sample.h"
#include "engine/evaluate/reference.h"
#include "engine/ir/elements.h"
#include "engine/platform/memory.h"
#include "engine/support/random.h"
#include "executors/cpu/cpu.h"
#include "executors/faulty/faulty.h"
#include "nodediff/builder.h"

namespace nodediff {
namespace {

using Names = std::vector<std::string>;

Tensor noise(Shape shape, std::uint64_t seed, double size = 1) {
  std::vector<double> values(element_count(shape));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = size * normal(seed, i);
  return Tensor::of_reals(DType::Float32, std::move(shape), values);
}

/// Blocks of mN (MatMul), tN (Tanh) and a residual aN (Add).
std::shared_ptr<const Graph> residual_chain(int blocks, std::int64_t rows = 4) {
  GraphBuilder builder;
  std::string last = builder.input("x", DType::Float32, {rows, 16});
  builder.constant("w", noise({16, 16}, 1, 0.05));
  for (int i = 0; i < blocks; ++i) {
    const std::string n = std::to_string(i);
    last = builder.node(
        {"Add"}, {builder.node({"Tanh"}, {builder.node({"MatMul"}, {last, "w"}, "m" + n)}, "t" + n), last}, "a" + n);
  }
  return builder.build();
}

/// The reference, but for what it does when it is given two named nodes together.
class Fusing final : public Executor {
 public:
  Fusing(Names pair, Failure::Kind kind) : pair_(std::move(pair)), kind_(kind) {}
  ExecutorTraits traits() const override { return {.fuses = true, .concurrency = 0}; }

  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    const auto holds = [&](const std::string& name) {
      return std::ranges::count(window.nodes, window.graph->find_node(name)) > 0;
    };
    if (std::ranges::all_of(pair_, holds)) return Failure{kind_, "not these two"};
    return inner_->prepare(window, inputs, constants);
  }

 private:
  Names pair_;
  Failure::Kind kind_;
  std::unique_ptr<Executor> inner_ = cpu::make_executor();
};

class CountingOracle final : public Oracle {
 public:
  Result<Expected> evaluate(const Node& node, std::span<const Value> inputs, const Rounding& rounding) const override {
    ++(rounding.shadow ? shadows : references);
    return cpu::oracle().evaluate(node, inputs, rounding);
  }
  mutable std::atomic<int> references = 0;
  mutable std::atomic<int> shadows = 0;
};

CandidateResult check_one(const Graph& graph, Executor& executor, std::int64_t rows = 4) {
  return check_sample(graph, {noise({rows, 16}, 2)}, cpu::oracle(), std::array{&executor}, {}).candidates[0].result();
}

std::unique_ptr<Executor> planted(std::string_view fault) {
  return faulty::wrap(cpu::make_executor(), {faulty::Fault::parse(fault)});
}

TEST(Windows, APairThatKeepsTheModelFromLoadingIsARefusedFinding) {
  const auto graph = residual_chain(20);
  Fusing executor({"m7", "t7"}, Failure::Kind::Unsupported);
  const CandidateResult result = check_one(*graph, executor);
  ASSERT_EQ(result.findings.size(), 1U);
  EXPECT_EQ(result.findings[0].nodes, (Names{"m7", "t7"}));
  EXPECT_EQ(result.findings[0].kind, FindingKind::Refused);
}

TEST(Windows, ACrashOfTwoNodesTogetherIsBisectedToThem) {
  const auto graph = residual_chain(20);
  Fusing executor({"t11", "a11"}, Failure::Kind::Crash);
  const CandidateResult result = check_one(*graph, executor);
  ASSERT_EQ(result.findings.size(), 1U);
  EXPECT_EQ(result.findings[0].nodes, (Names{"t11", "a11"}));
  EXPECT_EQ(result.findings[0].kind, FindingKind::Crash);
}

TEST(Windows, ACrashOfNodesTooFarApartForABandIsFoundInTheWholeGraph) {
  const auto graph = residual_chain(20);
  Fusing executor({"m1", "a18"}, Failure::Kind::Crash);
  const CandidateResult result = check_one(*graph, executor);
  ASSERT_EQ(result.findings.size(), 1U);
  EXPECT_EQ(result.findings[0].nodes, (Names{"m1", "a18"}));
}

TEST(Windows, AFusedFaultIsFoundAtEveryDepthInFewRuns) {
  const auto graph = residual_chain(14);
  for (int block = 0; block < 14; ++block) {
    const std::string n = std::to_string(block);
    const CandidateResult result = check_one(*graph, *planted("t" + n + ":fused=1.001"));
    ASSERT_EQ(result.findings.size(), 1U) << n;
    EXPECT_EQ(result.findings[0].nodes, (Names{"m" + n, "t" + n}));
    EXPECT_LE(result.findings[0].bisection_runs, 25);
  }
}

TEST(Candidates, ShareTheReferencePassAndTheShadowsOfPlannedWindows) {
  const auto evaluations = [&](std::size_t count) {
    // Within each node's budget, but not identical, and amplified past the screen by a cancellation.
    GraphBuilder builder;
    builder.input("x", DType::Float32, {4, 16});
    builder.node(
        {"Sub"},
        {builder.node({"Add"}, {"x", builder.constant("big", Tensor::of_reals(DType::Float32, {}, {1000}))}, "up"),
         "big"});
    std::vector<std::unique_ptr<Executor>> owners;
    std::vector<Executor*> executors;
    while (executors.size() < count) executors.push_back(owners.emplace_back(planted("up:scale=1.00000006")).get());
    const CountingOracle oracle;
    for (const Ledger& ledger : check_sample(*builder.build(), {noise({4, 16}, 2)}, oracle, executors, {}).candidates)
      EXPECT_TRUE(ledger.findings().empty());
    return std::pair(oracle.references.load(), oracle.shadows.load());
  };
  EXPECT_GT(evaluations(1).second, 0);
  EXPECT_EQ(evaluations(3), evaluations(1));
}

TEST(Memory, ADeepGraphIsCheckedWithinALimitFarBelowItsTensors) {
  // 600 tensors of 64 KiB, against 6 MiB: the windows must compute again what the node pass let go.
  const auto graph = residual_chain(200, 1024);
  set_memory_limit(std::size_t{6} << 20U);
  const CandidateResult result = check_one(*graph, *planted("t150:fused"), 1024);
  set_memory_limit(0);
  ASSERT_EQ(result.findings.size(), 1U);
  EXPECT_EQ(result.findings[0].nodes, (Names{"m150", "t150"}));
}

TEST(Products, TheTunedCodeEqualsThePlainSumOfTermsAcrossTileEdges) {
  struct Case {
    Operator op;
    std::vector<Shape> shapes;
  };
  const std::vector<Case> cases{
      {{"MatMul"}, {{139, 517}, {517, 263}}},
      {{"MatMul"}, {{2, 1, 7, 33}, {3, 33, 5}}},
      {{"Gemm", {{"transA", 1}, {"transB", 1}, {"alpha", 0.5}}}, {{40, 13}, {19, 40}, {19}}},
      {{"Conv", {{"pads", {1, 0, 2, 1}}, {"strides", {2, 1}}, {"group", 2}}}, {{3, 6, 11, 13}, {10, 3, 3, 2}, {10}}},
      {{"ConvTranspose", {{"strides", {3}}, {"group", 2}}}, {{2, 4, 9}, {4, 3, 5}, {6}}},
  };
  for (const Case& one : cases) {
    GraphBuilder builder;
    Names names;
    Values inputs;
    for (const Shape& shape : one.shapes) {
      names.push_back(builder.input("x" + std::to_string(names.size()), DType::Float32, shape));
      inputs.emplace_back(noise(shape, names.size()));
    }
    builder.node(one.op, names);
    const auto expected = cpu::oracle().evaluate(builder.build()->nodes[0], inputs, {});
    const Tensor& values = expected->values[0].tensor();
    for (std::int64_t i = 0; i < values.size(); i += 7) {
      Sum sum;
      expected->budgets[0].terms(i, sum);
      double total = sum.bias;
      double squares = 0;
      for (const double term : sum.terms) {
        total += term;
        squares += term * term;
      }
      ASSERT_FLOAT_EQ(real_at(values, i), total) << one.op.type << " at " << i;
      ASSERT_LE(real_at(expected->budgets[0].squares, i), squares * 1.0001) << one.op.type << " at " << i;
    }
  }
}

}  // namespace
}  // namespace nodediff
