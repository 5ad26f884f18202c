#include "engine/evaluate/walk.h"

#include <gtest/gtest.h>

#include "engine/support/errors.h"
#include "executors/cpu/cpu.h"
#include "nodediff/builder.h"

namespace nodediff {
namespace {

Value number(double value) { return Tensor::of_reals(DType::Float32, {1}, {value}); }

/// The nodes a = x + x, b = a a, c = b - x.
class Walk : public testing::Test {
 protected:
  Walk() {
    GraphBuilder builder;
    const std::string x = builder.input("x", DType::Float32, {1});
    const std::string a = builder.node({"Add"}, {x, x});
    const std::string b = builder.node({"Mul"}, {a, a});
    builder.node({"Sub"}, {b, x});
    graph_ = builder.build();
  }

  ValueId output_of(NodeId node) const { return graph_->nodes[node].outputs[0]; }
  Values right(NodeId node, const Values& operands) const {
    return right_outputs(cpu::oracle(), graph_->nodes[node], operands);
  }
  /// c at x = 3.
  double result(const NodeHook& hook, Edges given = {}, const Lookup& outside = {}) const {
    given[graph_->inputs[0]] = number(3);
    return walk(*graph_, whole_window(*graph_).nodes, given, graph_->outputs, hook, outside)[0].tensor().to_reals()[0];
  }

 private:
  std::shared_ptr<const Graph> graph_;
};

TEST_F(Walk, PrefersAGivenValueToTheHooksAndThatToOneFromOutside) {
  const auto all = [&](NodeId node, const Values& operands) { return right(node, operands); };
  const auto skipping = [&](NodeId node, const Values& operands) { return node == 0 ? Values() : all(node, operands); };
  const auto ten = [](ValueId) { return number(10); };
  EXPECT_EQ(result(all, {}, ten), 33);
  EXPECT_EQ(result(all, {{output_of(0), number(2)}}, ten), 1);
  EXPECT_EQ(result(skipping, {}, ten), 97);
}

TEST_F(Walk, LetsAValueGoAfterItsLastReader) {
  std::weak_ptr<const Storage> first;
  std::vector<bool> held;
  result([&](NodeId node, const Values& operands) {
    held.push_back(!first.expired());
    Values outputs = right(node, operands);
    if (node == 0) first = outputs[0].tensor().storage();
    return outputs;
  });
  EXPECT_EQ(held, (std::vector{false, true, false}));
}

TEST_F(Walk, ThrowsWhereTheOracleRejectsTheOperands) {
  EXPECT_THROW(right(0, {Tensor::zeros(DType::Float32, {2}), Tensor::zeros(DType::Float32, {3})}), InvalidInputs);
}

}  // namespace
}  // namespace nodediff
