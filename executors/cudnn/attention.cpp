#include <limits>

#include "executors/cuda/ops/attend.h"
#include "executors/cudnn/routines.h"

namespace nodediff::cudnn {
namespace {

using Id = OperationGraph::Id;
using Kind = OperationGraph::Operation::Kind;
using Place = OperationGraph::Port::Place;

/// A graph with the addresses of its tensors.
struct Bound {
  OperationGraph graph;
  std::vector<void*> addresses;

  Id input(const Tensor& x) {
    addresses.push_back(x.bytes());
    return graph.add({Place::Device, data_type(x.dtype()), x.shape(), x.strides()});
  }

  Id number(float* value) {
    addresses.push_back(value);
    return graph.add({Place::Host, CUDNN_DATA_FLOAT, Shape(4, 1), Shape(4, 1)});
  }

  Id typed(cudnnDataType_t type, Id id) {
    graph.ports[id].type = type;
    return id;
  }

  Id product(Id a, Id b, const Shape& shape) { return graph.add({Kind::MatMul, {a, b}}, shape, dense_strides(shape)); }

  Id over_keys(cudnnReduceTensorOp_t reduction, Id scores) {
    Shape shape = graph.ports[scores].shape;
    shape.back() = 1;
    return graph.add({.kind = Kind::Reduction, .inputs = {scores}, .reduction = reduction}, shape,
                     dense_strides(shape));
  }

  Id position(Id scores, std::int64_t axis) {
    const Id index = typed(CUDNN_DATA_INT32, graph.map(CUDNN_POINTWISE_GEN_INDEX, {scores}));
    graph.operations.back().axis = axis;
    return index;
  }

  Id softmax(Id scores) {
    const Id peak = over_keys(CUDNN_REDUCE_TENSOR_MAX, scores);
    const Id shares = graph.map(CUDNN_POINTWISE_EXP, {graph.map(CUDNN_POINTWISE_SUB, {scores, peak})});
    const Id total = over_keys(CUDNN_REDUCE_TENSOR_ADD, shares);
    // cuDNN knows the pattern only with the statistic that training keeps.
    graph.map(CUDNN_POINTWISE_ADD, {peak, graph.map(CUDNN_POINTWISE_LOG, {total})});
    return graph.map(CUDNN_POINTWISE_DIV, {shares, total});
  }
};

/// In the type of the queries, with a row for each, and finite: a tile of keys that are all -infinity would give NaN.
Tensor bias_for_cudnn(cuda::Call& call) {
  const cuda::Steps steps(call);
  const DType dtype = call.dtype(0);
  const Tensor finite = steps.apply(op::Clip{}, {call.on_device(3), cuda::scalar(DType::Float32, lowest_of(dtype))});
  Shape shape = finite.shape();
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  std::copy_n(call.output_shape(1).begin() + 2, 2, shape.begin() + 2);
  return steps.expand(steps.cast(finite, dtype), shape);
}

}  // namespace

bool attend(Planner& planner, const Op& op, cuda::Call& call) {
  const auto* core = op.get_if<cuda::Attend>();
  // All of its engines use tensor cores.
  if (core == nullptr || !call.tensor_cores() || core->scoring.softcap > 0 || call.has(4) || call.wants(1))
    return false;
  for (std::size_t i = 0; i < 3; ++i) {
    if (!is_half(call.dtype(i)) || call.dtype(i) != call.dtype(0) || call.tensor(i).size() == 0 ||
        call.shape(i)[3] % 8 != 0)
      return false;
  }
  float scale = core->scale(call);
  // Before 9.10 the kernels need a finite mask.
  float hidden = cudnnGetVersion() < 91000 ? std::numeric_limits<float>::lowest() : -INFINITY;

  Bound bound;
  OperationGraph& graph = bound.graph;
  const Id query = bound.input(call.on_device(0));
  const Id key = bound.input(call.on_device(1));
  for (Shape* axes : {&graph.ports[key].shape, &graph.ports[key].strides}) std::swap((*axes)[2], (*axes)[3]);
  const Id value = bound.input(call.on_device(2));
  Id scores = bound.product(query, key, call.output_shape(1));
  scores = graph.map(CUDNN_POINTWISE_MUL, {scores, bound.number(&scale)});
  if (call.has(3)) scores = graph.map(CUDNN_POINTWISE_ADD, {scores, bound.input(bias_for_cudnn(call))});
  if (core->causal) {
    const Id seen = graph.map(CUDNN_POINTWISE_CMP_GE, {bound.position(scores, 2), bound.position(scores, 3)});
    scores = graph.map(CUDNN_POINTWISE_BINARY_SELECT,
                       {scores, bound.number(&hidden), bound.typed(CUDNN_DATA_BOOLEAN, seen)});
  }
  bound.product(bound.typed(data_type(call.dtype(0)), bound.softmax(scores)), value, call.output_shape());
  graph.finish(call.dtype(0));
  const Planner::Plan& plan = planner.choose(graph, core->causal ? "causal-attention" : "attention", call);
  bound.addresses.push_back(call.output().data);
  planner.run(graph, plan, bound.addresses, call);
  return true;
}

}  // namespace nodediff::cudnn
