#include "engine/evaluate/reference.h"

#include <gtest/gtest.h>

#include "executors/cpu/cpu.h"
#include "nodediff/builder.h"

namespace nodediff {
namespace {

class CountingOracle final : public Oracle {
 public:
  Result<Expected> evaluate(const Node& node, std::span<const Value> inputs, const Rounding& rounding) const override {
    ++count;
    return cpu::oracle().evaluate(node, inputs, rounding);
  }

  mutable int count = 0;
};

TEST(Reference, ComputesAgainOnlyWhatNobodyHolds) {
  // 64 values of 1 MiB, of which it keeps 32.
  const Tensor x = Tensor::zeros(DType::Float32, {1 << 18});
  GraphBuilder builder;
  std::string last = builder.input("x", x.dtype(), x.shape());
  for (int i = 0; i < 64; ++i) last = builder.node({"Neg"}, {last});
  const auto graph = builder.build();
  const CountingOracle oracle;
  Reference reference(*graph, oracle);
  reference.pin(graph->inputs[0], x);
  const Value first = reference.get(graph->nodes[0].outputs[0]);
  reference.get(graph->outputs);
  ASSERT_EQ(oracle.count, 64);

  EXPECT_EQ(reference.get(graph->nodes[0].outputs[0]).tensor().bytes(), first.tensor().bytes());
  EXPECT_EQ(oracle.count, 64);
  reference.get(graph->nodes[1].outputs[0]);
  EXPECT_EQ(oracle.count, 65);
}

}  // namespace
}  // namespace nodediff
