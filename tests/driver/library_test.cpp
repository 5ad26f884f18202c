#include <algorithm>
#include <cstring>
#include <limits>

#include "nodediff/gtest.h"
#include "nodediff/nodediff.h"

namespace nodediff {
namespace {

Tensor floats(Shape shape, const std::vector<double>& values) {
  return Tensor::of_reals(DType::Float32, std::move(shape), values);
}

std::shared_ptr<const Graph> negate_then_abs() {
  GraphBuilder builder;
  builder.node({"Abs"}, {builder.node({"Neg"}, {builder.input("x", DType::Float32, {2})})});
  return builder.build();
}

TEST(Builder, WritesEachKindOfAttributeSoThatOnnxRuntimeReadsIt) {
  GraphBuilder builder;
  const auto x = builder.input("x", DType::Float32, {1, 2, 6, 6});
  const auto weights = builder.constant("w", random_tensor(DType::Float32, {4, 1, 3, 3}));
  auto y = builder.node({"Conv", {{"group", 2}, {"strides", {2, 1}}, {"auto_pad", "SAME_UPPER"}}}, {x, weights});
  y = builder.node({"LeakyRelu", {{"alpha", 0.25}}}, {y});
  y = builder.node({"Mul"}, {y, builder.node({"Constant", {{"value", floats({}, {3})}}}, {})});
  builder.node_with_outputs(2, {"Split", {{"axis", 1}, {"num_outputs", 2}}}, {y});
  const auto graph = builder.build();

  ASSERT_EQ(graph->outputs.size(), 2U);
  EXPECT_EQ(to_string(graph->edges[graph->outputs[1]].type), "float32[1,2,3,6]");
  EXPECT_TRUE(passes(check(*graph, random_inputs(*graph), *open_executor("ort"))));
}

TEST(Builder, RejectsAnUndefinedTensor) {
  GraphBuilder builder;
  builder.node({"Relu"}, {"nowhere"});
  EXPECT_THROW(builder.build(), Error);
}

TEST(RandomTensor, IsSeededAndFillsItsRange) {
  const auto draw = [](std::uint64_t seed) { return random_tensor(DType::Int32, {2000}, -2, 3, seed).to_integers(); };
  EXPECT_EQ(draw(1), draw(1));
  EXPECT_NE(draw(1), draw(2));
  EXPECT_EQ(std::ranges::min(draw(1)), -2);
  EXPECT_EQ(std::ranges::max(draw(1)), 3);
  EXPECT_THROW(random_tensor(DType::UInt8, {1}, -5, -1), Error);
}

TEST(Check, JudgesGivenOutputs) {
  const auto graph = negate_then_abs();
  EXPECT_TRUE(passes(check(*graph, {floats({2}, {1, -2})}, {floats({2}, {1, 2})})));
  EXPECT_EQ(check(*graph, {floats({2}, {1, -2})}, {floats({2}, {1, -2})}).status, Status::Diverged);
  EXPECT_THROW(check(*graph, {}, {floats({2}, {1, 2})}), Error);
  EXPECT_THROW(check(*graph, {random_tensor(DType::Int64, {2})}, {floats({2}, {1, 2})}), Error);
}

TEST(Check, MultipliesOnTheDeviceThatItIsGiven) {
  GraphBuilder builder;
  builder.node({"MatMul"}, {builder.input("x", DType::Float32, {1, 2}), builder.constant("w", floats({2, 1}, {3, 4}))});
  const auto graph = builder.build();
  const auto checked = [&](double result, const std::string& device) {
    return check(*graph, {floats({1, 2}, {1, 2})}, {floats({1, 1}, {result})}, {.reference_device = device});
  };
  EXPECT_TRUE(passes(checked(11, "cuda-host")));
  EXPECT_EQ(checked(12, "cuda-host").status, Status::Diverged);
  EXPECT_NE(to_string(checked(11, "cuda-host")).find("multiplied on cuda-host"), std::string::npos);
  EXPECT_THROW(checked(11, "gpu"), Error);
}

/// The reference's own executor, but for a Relu that is wrong in a batch of two or more.
class WrongInBatches final : public Executor {
  struct Doubling final : Plan {
    explicit Doubling(std::unique_ptr<Plan> right) : plan(std::move(right)) {}
    Result<Outputs> run(std::span<const Value> inputs) override {
      Result<Outputs> outputs = plan->run(inputs);
      const Tensor result = outputs->values[0].tensor();
      std::vector<double> values = result.to_reals();
      for (double& value : values) value *= result.shape()[0] > 1 ? 2 : 1;
      return Outputs{{floats(result.shape(), values)}};
    }
    std::unique_ptr<Plan> plan;
  };

 public:
  ExecutorTraits traits() const override { return {}; }
  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    return std::unique_ptr<Plan>(std::make_unique<Doubling>(std::move(*right_->prepare(window, inputs, constants))));
  }

 private:
  std::unique_ptr<Executor> right_ = open_executor("cpu");
};

TEST(Check, TriesOtherShapesWhereItGeneratesTheInputs) {
  GraphBuilder builder;
  Type batched = type_of(floats({1, 4}, {0, 0, 0, 0}));
  batched.dimensions->front() = {.symbol = "batch"};
  builder.node({"Relu"}, {builder.input("x", batched)});
  const auto graph = builder.build();
  WrongInBatches executor;

  const CheckResult given = check(*graph, {floats({1, 4}, {1, -2, 3, 4})}, executor);
  EXPECT_TRUE(passes(given));
  EXPECT_NE(to_string(given).find("tried 1 set of inputs"), std::string::npos);
  const CheckResult generated = check(*graph, executor);
  ASSERT_EQ(generated.status, Status::Diverged);
  EXPECT_EQ(generated.candidates[0].findings.at(0).ops, std::vector<std::string>{"Relu"});
  EXPECT_FALSE(generated.candidates[0].findings[0].group.empty());
}

TEST(Check, HoldsOutputsToALeastSqnr) {
  GraphBuilder builder;
  builder.node({"Softmax"}, {builder.input("x", DType::Float32, {8, 64})});
  const auto graph = builder.build();
  const auto ort = open_executor("ort");
  // Float32 has 24 bits, or about 144 dB.
  EXPECT_TRUE(passes(check(*graph, *ort, {.min_sqnr = 100})));
  EXPECT_EQ(check(*graph, *ort, {.min_sqnr = 200}).candidates[0].findings.at(0).kind, FindingKind::Precision);
}

TEST(Check, HoldsShapesAndValuesToALambda) {
  const auto graph = negate_then_abs();
  const auto against = [&](const Tensor& expected) {
    const auto reference = [&](const Values&) { return Values{expected}; };
    return check(*graph, {floats({2}, {1, -2})}, *open_executor("cpu"), {.reference = reference});
  };
  EXPECT_TRUE(passes(against(floats({2}, {1, 2}))));
  EXPECT_EQ(against(floats({1, 2}, {1, 2})).candidates[0].findings.at(0).kind, FindingKind::Shape);
  const CheckResult wrong = against(floats({2}, {1, 2.001}));
  EXPECT_EQ(wrong.candidates[0].findings.at(0).ops, (std::vector<std::string>{"Neg", "Abs"}));
  EXPECT_NE(std::string(passes(wrong).message()).find("DIVERGED"), std::string::npos);
}

TEST(CheckNode, GivesTheVerdictAndTheRightValue) {
  const Values inputs{floats({3}, {-5, 0.5, 5}), Value(), floats({}, {1})};
  EXPECT_TRUE(passes(check_node({"Clip"}, inputs, {floats({3}, {-5, 0.5, 1})})));
  const NodeCheck wrong = check_node({"Clip"}, inputs, {floats({3}, {0, 0.5, 1})});
  EXPECT_EQ(wrong.verdict, Verdict::Diverged);
  EXPECT_EQ(wrong.expected.at(0).tensor().to_reals(), (std::vector<double>{-5, 0.5, 1}));
}

TEST(CheckNode, FollowsTheOpset) {
  // Before opset 13, Softmax covers all axes from its own on.
  const Tensor x = floats({1, 2, 2}, {0, 0, 0, 0});
  const Tensor quarters = floats({1, 2, 2}, {0.25, 0.25, 0.25, 0.25});
  EXPECT_TRUE(passes(check_node({"Softmax", {{"axis", 1}}}, {x}, {quarters}, 11)));
  EXPECT_FALSE(passes(check_node({"Softmax", {{"axis", 1}}}, {x}, {quarters}, 13)));
}

TEST(CheckNode, DoesNotPassWhatItCannotJudge) {
  const NodeCheck result = check_node({"Mine", {}, "org.example"}, {floats({1}, {1})}, {floats({1}, {1})});
  EXPECT_EQ(result.verdict, Verdict::Unchecked);
  EXPECT_NE(result.reason.find("Mine"), std::string::npos);
  EXPECT_FALSE(passes(result));
}

TEST(Compare, AllowsRoundingAndNoMore) {
  const Tensor expected = floats({2}, {1, 100});
  EXPECT_FALSE(compare({.expected = expected, .actual = floats({2}, {1, 100.00001})}));
  EXPECT_TRUE(compare({.expected = expected, .actual = floats({2}, {1, 100.01})}));
  EXPECT_FALSE(compare({.expected = expected, .actual = floats({2}, {1, 100.01}), .rtol = 1e-3}));
  const Tensor nan = floats({2}, {1, std::numeric_limits<double>::quiet_NaN()});
  EXPECT_EQ(compare({.expected = expected, .actual = nan}).value().kind, FindingKind::NonFinite);
  EXPECT_EQ(compare({.expected = expected, .actual = random_tensor(DType::Int32, {2})}).value().kind,
            FindingKind::Type);
}

TEST(Compare, ReadsStridedDeviceMemoryOnlyThroughItsDownload) {
  // The addresses that the view knows hold zeros, and the device's memory is elsewhere.
  const float addresses[6]{};
  const float memory[6]{1, 2, 3, 4, 5, 6};
  const Download download = [&](void* to, const void* from, std::size_t bytes) {
    std::memcpy(to, memory + (static_cast<const float*>(from) - addresses), bytes);
  };
  const Tensor flipped = device_view(download, addresses + 3, DType::Float32, {2, 2}, {-3, 2});
  EXPECT_TRUE(passes(compare({.expected = floats({2, 2}, {4, 6, 1, 3}), .actual = flipped})));
  const auto finding = compare({.expected = flipped, .actual = floats({2, 2}, {4, 6, 9, 3})});
  EXPECT_EQ(finding.value().worst.at(0).index, (Shape{1, 0}));
}

TEST(Compare, TakesTensorsThatAnExecutorLeftOnItsDevice) {
  const auto graph = negate_then_abs();
  const Window window = whole_window(*graph);
  const auto executor = open_executor("cuda-host");
  const auto run = [&](double x) { return execute(*executor, window, Values{floats({2}, {1, x})}, {})->values.at(0); };
  EXPECT_TRUE(passes(compare({.expected = run(2), .actual = run(-2)})));
  EXPECT_EQ(compare({.expected = run(2), .actual = run(3)}).value().wrong, 1);
}

}  // namespace
}  // namespace nodediff
