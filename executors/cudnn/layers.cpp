#include <array>
#include <limits>

#include "engine/ir/ops/normalization.h"
#include "engine/ir/ops/pooling.h"
#include "executors/cudnn/routines.h"

namespace nodediff::cudnn {
namespace {

using cuda::Call;
using cuda::Index;
using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

/// These routines put the batch on an axis of their grid that has room for no more.
constexpr Index kMostImages = 65535;
constexpr float kOne = 1;
constexpr float kZero = 0;

/// A dense tensor, with axes of extent 1 added up to the four that cuDNN wants.
TensorDescriptor describe(DType dtype, Shape shape, const Layout& layout = {}) {
  if (shape.size() < 4) shape.resize(4, 1);
  const Shape dense = layout.strides(shape);
  const std::vector<int> extents(shape.begin(), shape.end());
  const std::vector<int> strides(dense.begin(), dense.end());
  auto tensor = create<cudnnDestroyTensorDescriptor>(cudnnCreateTensorDescriptor, "cudnnCreateTensorDescriptor");
  check(cudnnSetTensorNdDescriptor(tensor.get(), data_type(dtype), static_cast<int>(shape.size()), extents.data(),
                                   strides.data()),
        "cudnnSetTensorNdDescriptor");
  return tensor;
}

/// Input 0 as [outer, length, inner], which makes the lines cuDNN's channels.
TensorDescriptor as_channels(const Call& call, const cuda::Lines& lines, const Layout& layout = {}) {
  return describe(call.dtype(0), {call.tensor(0).size() / lines.length / lines.stride, lines.length, lines.stride},
                  layout);
}

bool pool(cudnnHandle_t handle, const Layout& layout, const op::Sliding& sliding, cudnnPoolingMode_t mode, Call& call) {
  std::vector<op::SlidingAxis> axes = sliding.resolve(call.shape(0));
  if (axes.size() > 3 || call.output_count() > 1 || call.shape(0)[0] > kMostImages) return false;
  if (axes.size() == 1) axes.emplace_back();
  std::vector<int> window;
  std::vector<int> pads;
  std::vector<int> strides;
  for (const op::SlidingAxis& axis : axes) {
    // cuDNN pads both ends alike and rounds down. That is right wherever it gives the same windows and divisors.
    const Index room = axis.input + 2 * axis.pad_begin - axis.kernel;
    const Index overhang = (axis.output - 1) * axis.stride + axis.kernel - axis.pad_begin - axis.input;
    if (axis.dilation != 1 || axis.pad_begin >= axis.kernel || room < 0 || room / axis.stride + 1 != axis.output ||
        overhang > axis.pad_end) {
      return false;
    }
    window.push_back(static_cast<int>(axis.kernel));
    pads.push_back(static_cast<int>(axis.pad_begin));
    strides.push_back(static_cast<int>(axis.stride));
  }
  const auto pooling =
      create<cudnnDestroyPoolingDescriptor>(cudnnCreatePoolingDescriptor, "cudnnCreatePoolingDescriptor");
  check(cudnnSetPoolingNdDescriptor(pooling.get(), mode, CUDNN_PROPAGATE_NAN, static_cast<int>(axes.size()),
                                    window.data(), pads.data(), strides.data()),
        "cudnnSetPoolingNdDescriptor");
  call.credit("cuDNN pooling");
  const Tensor y = layout.output(call);
  check(cudnnPoolingForward(handle, pooling.get(), &kOne, describe(call.dtype(0), call.shape(0), layout).get(),
                            layout.input(call, 0), &kZero, describe(call.dtype(0), call.output_shape(), layout).get(),
                            y.bytes()),
        "cudnnPoolingForward");
  layout.give(call, y);
  return true;
}

bool softmax(cudnnHandle_t handle, const op::Softmax& op, Call& call) {
  // CUDNN_SOFTMAX_LOG may be off by an ulp of its input, which is many of its result.
  if (op.log) return false;
  const TensorDescriptor tensor = as_channels(call, cuda::lines_of(call.shape(0), op.axis, op.flatten));
  call.credit("cuDNN softmax");
  check(cudnnSoftmaxForward(handle, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL, &kOne, tensor.get(),
                            call.input(0).data, &kZero, tensor.get(), call.output().data),
        "cudnnSoftmaxForward");
  return true;
}

bool activation(cudnnHandle_t handle, const op::Unary& op, Call& call) {
  using enum op::Unary::Kind;
  if (op.kind != Relu && op.kind != Sigmoid && op.kind != Tanh && op.kind != Elu) return false;
  const auto mode = op.kind == Relu      ? CUDNN_ACTIVATION_RELU
                    : op.kind == Sigmoid ? CUDNN_ACTIVATION_SIGMOID
                    : op.kind == Tanh    ? CUDNN_ACTIVATION_TANH
                                         : CUDNN_ACTIVATION_ELU;
  const auto function =
      create<cudnnDestroyActivationDescriptor>(cudnnCreateActivationDescriptor, "cudnnCreateActivationDescriptor");
  check(cudnnSetActivationDescriptor(function.get(), mode, CUDNN_PROPAGATE_NAN, op.alpha),
        "cudnnSetActivationDescriptor");
  const TensorDescriptor tensor = describe(call.dtype(0), {1, 1, 1, call.output_size()});
  call.credit("cuDNN activation");
  check(cudnnActivationForward(handle, function.get(), &kOne, tensor.get(), call.input(0).data, &kZero, tensor.get(),
                               call.output().data),
        "cudnnActivationForward");
  return true;
}

/// cuDNN takes the parameters of a half type as float32.
void* float32_input(Call& call, std::size_t index) {
  const cuda::Ref given = cuda::float_input(call, index);
  if (given.dtype == DType::Float32) return given.data;
  const cuda::Ref wide = call.scratch(DType::Float32, call.shape(index));
  call.launch(call.tensor(index).size(), cuda::Cast{given, wide});
  return wide.data;
}

TensorDescriptor parameters_of(const TensorDescriptor& x) {
  auto tensor = create<cudnnDestroyTensorDescriptor>(cudnnCreateTensorDescriptor, "cudnnCreateTensorDescriptor");
  check(cudnnDeriveBNTensorDescriptor(tensor.get(), x.get(), CUDNN_BATCHNORM_SPATIAL), "cudnnDeriveBNTensorDescriptor");
  return tensor;
}

bool batch_norm(cudnnHandle_t handle, const Layout& layout, const op::BatchNormalization& op, Call& call) {
  if (op.training || call.rank(0) < 2 || op.epsilon < CUDNN_BN_MIN_EPSILON || call.shape(0)[0] > kMostImages)
    return false;
  const TensorDescriptor tensor = as_channels(call, cuda::lines_of(call.shape(0), 1), layout);
  const std::array parameters{float32_input(call, 1), float32_input(call, 2), float32_input(call, 3),
                              float32_input(call, 4)};
  call.credit("cuDNN batch normalisation");
  const Tensor y = layout.output(call);
  check(cudnnBatchNormalizationForwardInference(handle, CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, tensor.get(),
                                                layout.input(call, 0), tensor.get(), y.bytes(),
                                                parameters_of(tensor).get(), parameters[0], parameters[1],
                                                parameters[2], parameters[3], op.epsilon),
        "cudnnBatchNormalizationForwardInference");
  layout.give(call, y);
  return true;
}

/// Instance normalisation is batch normalisation in training, on one image at a time.
bool instance_norm(cudnnHandle_t handle, const op::GroupNormalization& op, Call& call) {
  const cuda::Lines channels = cuda::lines_of(call.shape(0), 1);
  const Index image_size = channels.length * channels.stride;
  const bool aligned = call.shape(0)[0] == 1 || image_size * width_of(call.dtype(0)) % 16 == 0;
  if (op.groups != 0 || channels.stride < 2 || !aligned || op.epsilon < CUDNN_BN_MIN_EPSILON) return false;
  const TensorDescriptor tensor = describe(call.dtype(0), {1, channels.length, channels.stride});
  const TensorDescriptor parameters = parameters_of(tensor);
  void* scale = float32_input(call, 1);
  void* bias = float32_input(call, 2);
  call.credit("cuDNN batch normalisation");
  for (Index first = 0; first < call.output_size(); first += image_size) {
    check(cudnnBatchNormalizationForwardTraining(handle, CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, tensor.get(),
                                                 (call.input(0) + first).data, tensor.get(),
                                                 (call.output() + first).data, parameters.get(), scale, bias, 1,
                                                 nullptr, nullptr, op.epsilon, nullptr, nullptr),
          "cudnnBatchNormalizationForwardTraining");
  }
  return true;
}

bool lrn(cudnnHandle_t handle, const op::Lrn& op, Call& call) {
  if (op.size > CUDNN_LRN_MAX_N || op.bias < CUDNN_LRN_MIN_K || op.beta < CUDNN_LRN_MIN_BETA) return false;
  const auto response = create<cudnnDestroyLRNDescriptor>(cudnnCreateLRNDescriptor, "cudnnCreateLRNDescriptor");
  check(cudnnSetLRNDescriptor(response.get(), op.size, op.alpha, op.beta, op.bias), "cudnnSetLRNDescriptor");
  const TensorDescriptor tensor = as_channels(call, cuda::lines_of(call.shape(0), 1));
  call.credit("cuDNN local response normalisation");
  check(cudnnLRNCrossChannelForward(handle, response.get(), CUDNN_LRN_CROSS_CHANNEL_DIM1, &kOne, tensor.get(),
                                    call.input(0).data, &kZero, tensor.get(), call.output().data),
        "cudnnLRNCrossChannelForward");
  return true;
}

bool reduce(cudnnHandle_t handle, op::Reduce::Kind kind, const std::vector<std::int64_t>& axes, Call& call) {
  using enum op::Reduce::Kind;
  const std::map<op::Reduce::Kind, cudnnReduceTensorOp_t> operations{
      {Sum, CUDNN_REDUCE_TENSOR_ADD}, {Mean, CUDNN_REDUCE_TENSOR_AVG}, {Max, CUDNN_REDUCE_TENSOR_MAX},
      {Min, CUDNN_REDUCE_TENSOR_MIN}, {Prod, CUDNN_REDUCE_TENSOR_MUL}, {L1, CUDNN_REDUCE_TENSOR_NORM1},
      {L2, CUDNN_REDUCE_TENSOR_NORM2}};
  // cuDNN does not reduce a tensor to its own size.
  if (!operations.contains(kind) || call.rank(0) > CUDNN_DIM_MAX || call.output_size() == call.tensor(0).size())
    return false;
  Shape kept = call.shape(0);
  for (const std::int64_t axis : axes) kept[axis] = 1;
  const TensorDescriptor from = describe(call.dtype(0), call.shape(0));
  const TensorDescriptor to = describe(call.dtype(0), kept);
  const auto reduction = create<cudnnDestroyReduceTensorDescriptor>(cudnnCreateReduceTensorDescriptor,
                                                                    "cudnnCreateReduceTensorDescriptor");
  check(cudnnSetReduceTensorDescriptor(reduction.get(), operations.at(kind), CUDNN_DATA_FLOAT, CUDNN_PROPAGATE_NAN,
                                       CUDNN_REDUCE_TENSOR_NO_INDICES, CUDNN_32BIT_INDICES),
        "cudnnSetReduceTensorDescriptor");
  std::size_t bytes = 0;
  check(cudnnGetReductionWorkspaceSize(handle, reduction.get(), from.get(), to.get(), &bytes),
        "cudnnGetReductionWorkspaceSize");
  call.credit("cuDNN reduction");
  check(cudnnReduceTensor(handle, reduction.get(), nullptr, 0, call.workspace(bytes), bytes, &kOne, from.get(),
                          call.input(0).data, &kZero, to.get(), call.output().data),
        "cudnnReduceTensor");
  return true;
}

}  // namespace

bool run_layer(cudnnHandle_t handle, const Layout& layout, const Op& op, Call& call) {
  // These routines count in 32 bits, and their support for bfloat16 varies by release.
  if (!call.has(0)) return false;
  if (call.dtype(0) != DType::Float32 && call.dtype(0) != DType::Float16) return false;
  if (call.tensor(0).size() == 0 || call.tensor(0).size() > std::numeric_limits<int>::max()) return false;

  if (const auto* o = op.get_if<op::MaxPool>()) return pool(handle, layout, o->sliding, CUDNN_POOLING_MAX, call);
  if (const auto* o = op.get_if<op::AveragePool>()) {
    return pool(
        handle, layout, o->sliding,
        o->count_padding ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING,
        call);
  }
  if (const auto* o = op.get_if<op::GlobalPool>(); o != nullptr && o->kind != op::GlobalPool::Kind::Lp) {
    const auto kind = o->kind == op::GlobalPool::Kind::Max ? op::Reduce::Kind::Max : op::Reduce::Kind::Mean;
    return reduce(handle, kind, cuda::spatial_axes(call.rank(0)), call);
  }
  if (const auto* o = op.get_if<op::Reduce>()) return reduce(handle, o->kind, o->resolve(call), call);
  if (const auto* o = op.get_if<op::Softmax>()) return softmax(handle, *o, call);
  if (const auto* o = op.get_if<op::Unary>()) return activation(handle, *o, call);
  if (const auto* o = op.get_if<op::BatchNormalization>()) return batch_norm(handle, layout, *o, call);
  if (const auto* o = op.get_if<op::GroupNormalization>()) return instance_norm(handle, *o, call);
  if (const auto* o = op.get_if<op::Lrn>()) return lrn(handle, *o, call);
  return false;
}

}  // namespace nodediff::cudnn
