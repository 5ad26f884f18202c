// Reductions and normalisations.
#include <algorithm>

#include "importers/synthesis/draw.h"

namespace nodediff::synthesis {
namespace {

Term reduce(Draw& d) {
  const bool selects = d.op_type() == "ReduceMax" || d.op_type() == "ReduceMin";
  // The specification does not say what happens where a running product overflows.
  const Term x = d.operand({.spread = d.op_type() == "ReduceProd" ? Spread::Plain
                                      : selects || d.chance(0.5)  ? Spread::Wide
                                                                  : Spread::Mild});
  const Shape axes = d.axes(x.rank(), d.chance(0.2) ? 0 : d.integer(1, d.pick<std::int64_t>({1, x.rank()})));
  Draw::need(d.op_type() != "ReduceProd" || x.size() <= 64);
  return d.node({x}, {axes.empty() ? d.maybe({"axes", axes}) : Setting("axes", axes), d.maybe("keepdims", {0, 0, 1}),
                      d.chance(axes.empty() ? 0.5 : 0.1) ? Setting("noop_with_empty_axes", 1) : Setting()});
}

Term extreme(Draw& d) {
  const Term x = d.operand({1, 4, false, Spread::Special});
  return d.node({x}, {{"axis", d.axis(x.rank())}, d.maybe("keepdims", {0}), d.maybe("select_last_index", {1})});
}

Term top_k(Draw& d) {
  const Term x = d.operand({1, 4, false});
  const std::int64_t axis = d.axis(x.rank());
  const std::int64_t k = d.integer(1, x[axis]);
  return d.node({x},
                {{"k", k},
                 {"K", Shape{k}},
                 {"axis", axis},
                 d.maybe("largest", {0}),
                 d.is_lone() ? d.maybe("sorted", {0, 1}) : Setting()},
                2);
}

Term cumulative(Draw& d) {
  const Term x = d.operand({.least = 1, .spread = d.op_type() == "CumSum" ? Spread::Wide : Spread::Plain});
  const Term axis = d.scalar(d.pick({DType::Int64, DType::Int32}), static_cast<double>(d.axis(x.rank())));
  return d.node({x, axis}, {d.flag("exclusive"), d.flag("reverse")});
}

Term softmax(Draw& d) {
  const Term x = d.operand({1});
  return d.node({x}, {x.rank() > 1 && d.chance(0.25) ? Setting() : Setting("axis", d.axis(x.rank()))});
}

Setting epsilon(Draw& d) { return d.maybe("epsilon", {1e-2, 1e-3, 1e-6, 0.5}); }

Term batch_normalization(Draw& d) {
  const Term x = d.operand({2, 5, false, Spread::Mild});
  const bool training = d.opset() >= 14 && d.chance(0.15);
  const DType dtype = d.opset() >= 15 && is_half(x.dtype()) && d.chance(0.3) ? DType::Float32 : x.dtype();
  return d.node({x, d.weights(dtype, {x[1]}), d.weights(dtype, {x[1]}), d.weights(dtype, {x[1]}),
                 d.parameter(d.between(dtype, {x[1]}, d.pick({0.001, 0.5}), 2))},
                {epsilon(d), d.maybe("momentum", {0.6}), training ? Setting("training_mode", 1) : Setting()},
                training ? 3 : 1);
}

Term layer_normalization(Draw& d) {
  const Term x = d.operand({1, 4, false, Spread::Mild});
  const std::int64_t axis = d.chance(0.5) ? -1 : d.axis(x.rank());
  const Shape shape = d.chance(0.85) ? part(x.shape(), axis) : d.narrowed(part(x.shape(), axis));
  const bool centres = d.op_type() == "LayerNormalization";
  return d.node({x, d.weights(x.dtype(), shape), centres && d.chance(0.6) ? d.weights(x.dtype(), shape) : Term()},
                {axis == -1 ? d.maybe({"axis", axis}) : Setting("axis", axis), epsilon(d)},
                centres && d.chance(0.3) ? d.integer(2, 3) : 1);
}

Term group_normalization(Draw& d) {
  const Term x = d.operand({3, 5, false, Spread::Mild});
  const std::int64_t groups = d.divisor(x[1]);
  const Shape shape{d.op_type() == "GroupNormalization" && d.opset() < 21 ? groups : x[1]};
  return d.node({x, d.weights(x.dtype(), shape), d.weights(x.dtype(), shape)}, {{"num_groups", groups}, epsilon(d)});
}

Term lp_normalization(Draw& d) {
  const Term x = d.operand({1, 4, false});
  // Only from opset 22 does the specification say what a norm of zero gives.
  Draw::need(d.opset() >= 22 || std::ranges::count(x.value().tensor().to_reals(), 0) == 0);
  return d.node({x}, {d.maybe({"axis", d.axis(x.rank())}), d.maybe("p", {1, 2})});
}

Term mean_variance_normalization(Draw& d) {
  const Term x = d.operand({4, 4, false, Spread::Plain});
  // ONNX's checker expands it into a function, which has float32 constants and no default for the axes.
  Draw::need(x.dtype() == DType::Float32);
  return d.node({x}, {{"axes", d.axes(4, d.integer(1, 4))}});
}

Term lrn(Draw& d) {
  const Term x = d.operand({4, 4, false, Spread::Plain});
  return d.node({x}, {{"size", d.pick({1, 3, 3, 5, 5, 2})},
                      d.maybe("alpha", {0.5}),
                      d.maybe("beta", {0.5, 1.5}),
                      d.maybe("bias", {2.0})});
}

Term loss(Draw& d) {
  const Term x = d.operand({2, 4, false, Spread::Mild});
  const Shape shape = joined({x[0]}, part(x.shape(), 2));
  const Term labels =
      d.fed_parameter(d.between(d.pick({DType::Int64, DType::Int32}), shape, 0, static_cast<double>(x[1] - 1)));
  const Term weights = d.chance(0.5) ? d.parameter(d.between(x.dtype(), {x[1]}, 0.1, 2)) : Term();
  return d.node({x, labels, weights}, {d.maybe("reduction", {"sum", "none"}), d.maybe("ignore_index", {1, -1})});
}

const Operators kRecipes{
    {"ReduceSum ReduceMean ReduceMax", reduce, 4},
    {"ReduceMin ReduceProd ReduceSumSquare ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp", reduce},
    {"ArgMax ArgMin", extreme},
    {"Hardmax", softmax},
    {"TopK", top_k},
    {"CumSum CumProd", cumulative},
    {"Softmax", softmax, 5},
    {"LogSoftmax", softmax, 2},
    {"BatchNormalization", batch_normalization, 4},
    {"LayerNormalization RMSNormalization", layer_normalization, 2},
    {"InstanceNormalization GroupNormalization", group_normalization},
    {"LpNormalization", lp_normalization},
    {"MeanVarianceNormalization", mean_variance_normalization},
    {"LRN", lrn},
    {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", loss, 0},
};

}  // namespace
}  // namespace nodediff::synthesis
