#include "engine/ir/ops/reduction.h"

#include "engine/ir/ops/logarithmic.h"
#include "importers/onnx/ops/attributes.h"

namespace nodediff::onnx_io {
namespace {

using Kind = op::Reduce::Kind;

struct ReadReduce {
  Kind kind;
  Op operator()(NodeReader& node) const {
    promote_integers(node, "axes", 1, kind == Kind::Sum ? 13 : 18);
    return op::Reduce{kind, node.flag("keepdims", true), node.flag("noop_with_empty_axes", false)};
  }
};

Op read_arg_extreme(NodeReader& node) {
  return op::ArgExtreme{node.op_type() == "ArgMax", node.integer("axis", 0), node.flag("keepdims", true),
                        node.flag("select_last_index", false)};
}

Op read_top_k(NodeReader& node) {
  if (node.opset() < 10) node.set_input(1, Tensor::of_integers(DType::Int64, {1}, {node.integer("k")}));
  return op::TopK{node.integer("axis", -1), node.flag("largest", true), node.flag("sorted", true)};
}

Op read_cumulative(NodeReader& node) {
  return op::Cumulative{node.op_type() == "CumProd", node.flag("exclusive", false), node.flag("reverse", false)};
}

Op read_hardmax(NodeReader& node) {
  const bool flatten = node.opset() < 13;
  return op::Hardmax{node.integer("axis", flatten ? 1 : -1), flatten};
}

const Rules kRules{
    {"ReduceSum", ReadReduce{Kind::Sum}},
    {"ReduceMean", ReadReduce{Kind::Mean}},
    {"ReduceMax", ReadReduce{Kind::Max}},
    {"ReduceMin", ReadReduce{Kind::Min}},
    {"ReduceProd", ReadReduce{Kind::Prod}},
    {"ReduceSumSquare", ReadReduce{Kind::SumSquare}},
    {"ReduceL1", ReadReduce{Kind::L1}},
    {"ReduceL2", ReadReduce{Kind::L2}},
    {"ReduceLogSum", ReadReduce{Kind::LogSum}},
    {"ReduceLogSumExp", ReadReduce{Kind::LogSumExp}},
    {"ArgMax", read_arg_extreme},
    {"ArgMin", read_arg_extreme},
    {"TopK", read_top_k},
    {"CumSum", read_cumulative},
    {"CumProd", read_cumulative},
    {"LogCumSumExp", [](NodeReader& node) { return op::LogCumSumExp{node.integer("axis", 0)}; }},
    {"Hardmax", read_hardmax},
};

}  // namespace
}  // namespace nodediff::onnx_io
