#include <algorithm>

#include "engine/ir/ops/basic.h"
#include "engine/ir/ops/fused.h"
#include "engine/ir/ops/linear.h"
#include "engine/ir/shapes.h"
#include "executors/cudnn/routines.h"

namespace nodediff::cudnn {
namespace {

using cuda::Call;
using cuda::Index;
using Operation = OperationGraph::Operation;

/// A node as cuDNN sees it, with at least two spatial axes.
struct Convolution {
  DType dtype = DType::Float32;
  Shape x;
  Shape w;
  Shape y;
  Geometry geometry;
};

/// Nothing where cuDNN has no such form.
std::optional<Convolution> convolution_of(const Call& call, const Shape& result, std::vector<op::SlidingAxis> axes,
                                          bool transposed) {
  if (axes.size() > 3 || !cuda::is_float(call.dtype(0)) || call.tensor(0).size() == 0) return std::nullopt;
  Convolution c{call.dtype(0), call.shape(0), call.shape(1), result};
  if (axes.size() == 1) {
    axes.insert(axes.begin(), op::SlidingAxis{});
    for (Shape* shape : {&c.x, &c.w, &c.y}) shape->insert(shape->begin() + 2, 1);
  }
  for (const op::SlidingAxis& axis : axes) {
    Index after = axis.pad_end;
    if (transposed) {
      // Output padding takes away from the end padding. Less than a stride of it is implied by the shapes.
      const Index least =
          (axis.input - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1 - axis.output - axis.pad_begin;
      after =
          axis.pad_begin >= least && axis.pad_begin < least + axis.stride ? axis.pad_begin : std::max<Index>(least, 0);
      if (after >= least + axis.stride) return std::nullopt;
    }
    c.geometry.strides.push_back(axis.stride);
    c.geometry.dilations.push_back(axis.dilation);
    c.geometry.pads_before.push_back(axis.pad_begin);
    c.geometry.pads_after.push_back(after);
  }
  return c;
}

OperationGraph::Id add_input(OperationGraph& graph, const Layout& layout, DType dtype, const Shape& shape) {
  return graph.add({OperationGraph::Port::Place::Device, data_type(dtype), shape, layout.strides(shape)});
}

/// From the data and the weights to a virtual result.
OperationGraph graph_of(const Convolution& c, const Layout& layout, Operation::Kind kind) {
  OperationGraph graph;
  const auto x = add_input(graph, layout, c.dtype, c.x);
  const auto w = add_input(graph, layout, c.dtype, c.w);
  graph.add({.kind = kind, .inputs = {x, w}, .geometry = c.geometry}, c.y, layout.strides(c.y));
  return graph;
}

/// The engines that need no compiling follow cudnnConvolutionBiasActivationForward, which has no other activation. They
/// accept a Tanh all the same, and give NaN for a large sum.
bool is_relu(const Op& op) {
  const auto* unary = op.get_if<op::Unary>();
  return unary != nullptr && unary->kind == op::Unary::Kind::Relu;
}

/// The only unit that reads the result of this one, if it does so once and nothing outside the window does.
cuda::Unit* sole_reader(const Window& window, std::vector<cuda::Unit>& units, const cuda::Unit& unit) {
  const ValueId result = unit.node.outputs[0];
  if (result == kAbsent || std::ranges::count(window.outputs, result) > 0) return nullptr;
  cuda::Unit* reader = nullptr;
  for (cuda::Unit& other : units) {
    const auto reads = std::ranges::count(other.node.inputs, result);
    if (reads > 1 || (reads == 1 && reader != nullptr)) return nullptr;
    if (reads == 1) reader = &other;
  }
  return reader;
}

}  // namespace

bool convolve(Planner& planner, const Layout& layout, const Op& op, Call& call) {
  const auto* forward = op.get_if<op::Conv>();
  const auto* transposed = op.get_if<op::ConvTranspose>();
  if (forward == nullptr && transposed == nullptr) return false;
  const std::optional<Convolution> c =
      convolution_of(call, call.output_shape(),
                     forward != nullptr ? forward->sliding.resolve(call.shape(0), call.shape(1))
                                        : transposed->resolve(call.shape(0), call.shape(1)),
                     transposed != nullptr);
  if (!c) return false;
  OperationGraph graph =
      graph_of(*c, layout, forward != nullptr ? Operation::Kind::Convolution : Operation::Kind::DataGradient);
  graph.finish(c->dtype);
  // No engine gives float32 sums of half operands, so a bias that is added afterwards rounds a second time. Only strict
  // math avoids that, by adding to the output: an engine for tensor cores may take that request and ignore it.
  const bool accumulates = graph.operations[0].accumulates = call.has(2) && is_half(c->dtype) && planner.is_strict();
  const bool adds_bias = call.has(2) && !accumulates;
  const Planner::Plan& plan = planner.choose(graph, forward != nullptr ? "convolution" : "backward-data", call);
  const Tensor y = layout.output(call);
  const cuda::Ref sums = adds_bias ? call.scratch(c->dtype, y.shape()) : cuda::ref_of(y);
  if (accumulates) call.launch(y.size(), cuda::Copy{call.input(2), sums, layout.channel_walk(call)});
  planner.run(graph, plan, {layout.input(call, 0), layout.input(call, 1), sums.data}, call);
  if (adds_bias) {
    const cuda::Ref wide = is_half(c->dtype) ? call.scratch(DType::Float32, y.shape()) : sums;
    if (is_half(c->dtype)) call.launch(y.size(), cuda::Cast{sums, wide});
    call.launch(y.size(), cuda::AddBias{wide, call.input(2), cuda::ref_of(y), layout.channel_walk(call)});
  }
  layout.give(call, y);
  return true;
}

bool convolve_fused(Planner& planner, const Layout& layout, const Op& op, Call& call) {
  const auto* fused = op.get_if<op::Activated>();
  const auto* conv = fused != nullptr ? fused->inner.get_if<op::Conv>() : nullptr;
  if (conv == nullptr) return false;
  const bool rectifies = is_relu(fused->activation);
  if (!rectifies && fused->activation.get_if<op::Identity>() == nullptr) return false;
  const TensorType result = conv->infer({call.values().first(std::min<std::size_t>(call.size(), 3)), 1})[0];
  if (element_count(result.shape) == 0) return false;
  if (call.has(3) && (call.dtype(3) != result.dtype || broadcast(result.shape, call.shape(3)) != result.shape))
    return false;
  const std::optional<Convolution> c =
      convolution_of(call, result.shape, conv->sliding.resolve(call.shape(0), call.shape(1)), false);
  if (!c) return false;

  // The engines that need no compiling take the residual first, and always a bias.
  OperationGraph graph = graph_of(*c, layout, Operation::Kind::Convolution);
  auto last = graph.operations.back().output;
  Shape bias(c->y.size(), 1);
  bias[1] = c->y[1];
  if (call.has(3)) last = graph.map(CUDNN_POINTWISE_ADD, {last, add_input(graph, layout, c->dtype, c->y)});
  last = graph.map(CUDNN_POINTWISE_ADD, {last, add_input(graph, layout, c->dtype, bias)});
  if (rectifies) graph.map(CUDNN_POINTWISE_RELU_FWD, {last});
  graph.finish(c->dtype);
  const Planner::Plan& plan = planner.choose(
      graph, std::string("convolution-bias") + (call.has(3) ? "-residual" : "") + (rectifies ? "-Relu" : ""), call);

  const cuda::Steps steps(call);
  std::vector<void*> addresses{layout.input(call, 0), layout.input(call, 1)};
  if (call.has(3)) addresses.push_back(layout.arranged(call, steps.expand(call.on_device(3), result.shape)));
  addresses.push_back(call.has(2) ? call.input(2).data : steps.filled(c->dtype, bias, 0).bytes());
  const Tensor y = layout.temporary(call, result);
  addresses.push_back(y.bytes());
  planner.run(graph, plan, addresses, call);
  layout.give(call, y);
  return true;
}

void fuse_convolutions(const Window& window, std::vector<cuda::Unit>& units) {
  for (cuda::Unit& first : units) {
    if (first.node.op.get_if<op::Conv>() == nullptr) continue;
    op::Activated fused{first.node.op, op::Identity{}};
    std::vector<ValueId> inputs = first.node.inputs;
    inputs.resize(4, kAbsent);
    cuda::Unit* last = &first;
    // The fused unit takes the place of its last node, where the residual is ready.
    const auto absorb = [&](cuda::Unit& next) {
      next.node = {.name = last->node.name + " + " + next.node.name,
                   .op_type = last->node.op_type + " + " + next.node.op_type,
                   .op = fused,
                   .inputs = inputs,
                   .outputs = next.node.outputs};
      *last = {};
      last = &next;
    };
    cuda::Unit* next = sole_reader(window, units, first);
    const auto* binary = next != nullptr ? next->node.op.get_if<op::Binary>() : nullptr;
    if (binary != nullptr && binary->kind == op::Binary::Kind::Add) {
      inputs[3] = next->node.inputs[next->node.inputs[0] == first.node.outputs[0] ? 1 : 0];
      absorb(*next);
      next = sole_reader(window, units, *last);
    }
    if (next != nullptr && is_relu(next->node.op)) {
      fused.activation = next->node.op;
      absorb(*next);
    }
  }
  std::erase_if(units, [](const cuda::Unit& unit) { return unit.id == kAbsent; });
}

}  // namespace nodediff::cudnn
