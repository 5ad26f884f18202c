#include "engine/evaluate/reference.h"

#include <gtest/gtest.h>

#include "engine/support/parallel.h"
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

TEST(Reference, LeavesRoomForLateValuesThatAreDue) {
  const Tensor x = Tensor::zeros(DType::Float32, {1 << 18});
  GraphBuilder builder;
  std::string last = builder.input("x", x.dtype(), x.shape());
  for (int i = 0; i < 512; ++i) last = builder.node({"Neg"}, {last});
  const auto graph = builder.build();
  const ThreadLimit one_thread(1);
  Reference reference(*graph, cpu::oracle());
  const ValueId first = graph->nodes[0].outputs[0];
  const ValueId late = graph->nodes[500].outputs[0];
  std::vector<bool> due(graph->edges.size());
  due[late] = true;
  reference.reserve_for(due);
  reference.pin(graph->inputs[0], x);
  for (const Node& node : graph->nodes) reference.offer(node.outputs[0], Tensor(x.dtype(), x.shape()), true);
  EXPECT_TRUE(reference.holds(first));
  EXPECT_FALSE(reference.holds(graph->nodes[499].outputs[0]));
  EXPECT_TRUE(reference.holds(late));

  reference.clear();
  EXPECT_FALSE(reference.holds(first));
  EXPECT_FALSE(reference.holds(late));
  EXPECT_TRUE(reference.holds(graph->inputs[0]));
}

}  // namespace
}  // namespace nodediff
