// The stand-ins for cuDNN's older routines. They read the real library's descriptors back.

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>

#include "tests/executors/cudnn/stand_in.h"

namespace nodediff::cudnn {
namespace {

using Descriptor = cudnnTensorDescriptor_t;

Elements read(Descriptor descriptor, const void* data) {
  cudnnDataType_t type{};
  int rank = 0;
  int extents[CUDNN_DIM_MAX];
  int strides[CUDNN_DIM_MAX];
  check(cudnnGetTensorNdDescriptor(descriptor, CUDNN_DIM_MAX, &type, &rank, extents, strides), "tensor");
  return {type, Shape(extents, extents + rank), Shape(strides, strides + rank), data};
}

/// Writes `element(position)` to each position.
cudnnStatus_t fill(const void* alpha, const void* beta, const Elements& y,
                   const std::function<double(Shape)>& element) {
  std::vector<double> result(y.size());
  for (std::int64_t i = 0; i < y.size(); ++i) result[i] = element(unravel(i, y.shape));
  y.mixture(*static_cast<const float*>(alpha), result, *static_cast<const float*>(beta));
  return CUDNN_STATUS_SUCCESS;
}

/// The elements in a box, without those that lie outside the tensor.
std::vector<double> box(const Elements& x, const Shape& corner, const Shape& extents) {
  std::vector<double> inside;
  for (std::int64_t k = 0, count = element_count(extents); k < count; ++k) {
    Shape at = unravel(k, extents);
    for (std::size_t axis = 0; axis < at.size(); ++axis) at[axis] += corner[axis];
    if (const std::int64_t index = x.index_of(at); index >= 0) inside.push_back(x.values[index]);
  }
  return inside;
}

std::vector<double> channels(const Elements& x, Shape at, std::int64_t first, std::int64_t count) {
  Shape extents(at.size(), 1);
  at[1] = first;
  extents[1] = count;
  return box(x, at, extents);
}

double sum_of(
    const std::vector<double>& values, const std::function<double(double)>& term = [](double v) { return v; }) {
  double sum = 0;
  for (const double value : values) sum += term(value);
  return sum;
}

double square(double value) { return value * value; }

}  // namespace

extern "C" {

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t, cudnnPoolingDescriptor_t pooling, const void* alpha, Descriptor from,
                                  const void* input, const void* beta, Descriptor to, void* output) {
  const Elements x = read(from, input);
  const Elements y = read(to, output);
  cudnnPoolingMode_t mode{};
  cudnnNanPropagation_t nans{};
  int rank = 0;
  int window[3], pads[3], strides[3], wanted[5];
  check(cudnnGetPoolingNdDescriptor(pooling, 3, &mode, &nans, &rank, window, pads, strides), "pooling");
  check(cudnnGetPoolingNdForwardOutputDim(pooling, from, rank + 2, wanted), "pooling");
  if (Shape(wanted, wanted + rank + 2) != y.shape || nans != CUDNN_PROPAGATE_NAN) return CUDNN_STATUS_BAD_PARAM;
  Shape extents{1, 1};
  extents.insert(extents.end(), window, window + rank);
  return fill(alpha, beta, y, [&](Shape at) {
    for (int axis = 0; axis < rank; ++axis) at[axis + 2] = at[axis + 2] * strides[axis] - pads[axis];
    const std::vector<double> values = box(x, at, extents);
    if (mode == CUDNN_POOLING_MAX) return std::ranges::max(values);
    return sum_of(values) /
           (mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING ? element_count(extents) : values.size());
  });
}

cudnnStatus_t cudnnSoftmaxForward(cudnnHandle_t, cudnnSoftmaxAlgorithm_t algorithm, cudnnSoftmaxMode_t mode,
                                  const void* alpha, Descriptor from, const void* input, const void* beta,
                                  Descriptor to, void* output) {
  if (algorithm == CUDNN_SOFTMAX_FAST || mode != CUDNN_SOFTMAX_MODE_CHANNEL) return CUDNN_STATUS_BAD_PARAM;
  const Elements x = read(from, input);
  std::map<Shape, std::pair<double, double>> peaks_and_sums;
  return fill(alpha, beta, read(to, output), [&](Shape at) {
    const double own = x.values[x.index_of(at)];
    at[1] = 0;
    const auto [line, is_new] = peaks_and_sums.try_emplace(at);
    auto& [peak, sum] = line->second;
    if (is_new) {
      const std::vector<double> values = channels(x, at, 0, x.shape[1]);
      peak = std::ranges::max(values);
      for (const double value : values) sum += std::exp(value - peak);
    }
    return algorithm == CUDNN_SOFTMAX_LOG ? own - peak - std::log(sum) : std::exp(own - peak) / sum;
  });
}

cudnnStatus_t cudnnActivationForward(cudnnHandle_t, cudnnActivationDescriptor_t activation, const void* alpha,
                                     Descriptor from, const void* input, const void* beta, Descriptor to,
                                     void* output) {
  cudnnActivationMode_t mode{};
  cudnnNanPropagation_t nans{};
  double coefficient = 0;
  check(cudnnGetActivationDescriptor(activation, &mode, &nans, &coefficient), "activation");
  const Elements x = read(from, input);
  return fill(alpha, beta, read(to, output), [&](const Shape& at) {
    const double v = x.values[x.index_of(at)];
    if (mode == CUDNN_ACTIVATION_SIGMOID) return 1 / (1 + std::exp(-v));
    if (mode == CUDNN_ACTIVATION_TANH) return std::tanh(v);
    if (mode == CUDNN_ACTIVATION_ELU) return v < 0 ? coefficient * std::expm1(v) : v;
    return v > 0 || (std::isnan(v) && nans == CUDNN_PROPAGATE_NAN) ? v : 0;
  });
}

cudnnStatus_t cudnnBatchNormalizationForwardInference(cudnnHandle_t, cudnnBatchNormMode_t, const void* alpha,
                                                      const void* beta, Descriptor from, const void* input,
                                                      Descriptor to, void* output, Descriptor parameters,
                                                      const void* scale, const void* bias, const void* mean,
                                                      const void* variance, double epsilon) {
  const Elements x = read(from, input);
  const auto list = [&](const void* data) { return read(parameters, data).values; };
  const std::vector<double> g = list(scale), b = list(bias), m = list(mean), v = list(variance);
  return fill(alpha, beta, read(to, output), [&](const Shape& at) {
    return b.at(at[1]) + g[at[1]] * (x.values[x.index_of(at)] - m[at[1]]) / std::sqrt(epsilon + v[at[1]]);
  });
}

cudnnStatus_t cudnnBatchNormalizationForwardTraining(cudnnHandle_t, cudnnBatchNormMode_t, const void* alpha,
                                                     const void* beta, Descriptor from, const void* input,
                                                     Descriptor to, void* output, Descriptor parameters,
                                                     const void* scale, const void* bias, double, void*, void*,
                                                     double epsilon, void*, void*) {
  const Elements x = read(from, input);
  const std::vector<double> g = read(parameters, scale).values, b = read(parameters, bias).values;
  return fill(alpha, beta, read(to, output), [&](const Shape& at) {
    Shape corner(at.size());
    Shape extents = x.shape;
    corner[1] = at[1];
    extents[1] = 1;
    const std::vector<double> values = box(x, corner, extents);
    const double mean = sum_of(values) / values.size();
    const double variance = sum_of(values, [&](double v) { return square(v - mean); }) / values.size();
    return b.at(at[1]) + g[at[1]] * (x.values[x.index_of(at)] - mean) / std::sqrt(epsilon + variance);
  });
}

cudnnStatus_t cudnnLRNCrossChannelForward(cudnnHandle_t, cudnnLRNDescriptor_t response, cudnnLRNMode_t,
                                          const void* alpha, Descriptor from, const void* input, const void* beta,
                                          Descriptor to, void* output) {
  unsigned size = 0;
  double factor = 0, power = 0, bias = 0;
  check(cudnnGetLRNDescriptor(response, &size, &factor, &power, &bias), "LRN");
  const Elements x = read(from, input);
  return fill(alpha, beta, read(to, output), [&](const Shape& at) {
    const double squares = sum_of(channels(x, at, at[1] - (size - 1) / 2, size), square);
    return x.values[x.index_of(at)] / std::pow(bias + factor / size * squares, power);
  });
}

cudnnStatus_t cudnnGetReductionWorkspaceSize(cudnnHandle_t, cudnnReduceTensorDescriptor_t, Descriptor, Descriptor,
                                             std::size_t* bytes) {
  *bytes = 64;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnReduceTensor(cudnnHandle_t, cudnnReduceTensorDescriptor_t reduction, void*, std::size_t,
                                void* workspace, std::size_t workspace_bytes, const void* alpha, Descriptor from,
                                const void* input, const void* beta, Descriptor to, void* output) {
  cudnnReduceTensorOp_t operation{};
  cudnnDataType_t compute{};
  cudnnNanPropagation_t nans{};
  cudnnReduceTensorIndices_t indices{};
  cudnnIndicesType_t index_type{};
  check(cudnnGetReduceTensorDescriptor(reduction, &operation, &compute, &nans, &indices, &index_type), "reduction");
  const Elements x = read(from, input);
  const Elements y = read(to, output);
  if (x.shape.size() != y.shape.size() || workspace == nullptr || workspace_bytes < 64) return CUDNN_STATUS_BAD_PARAM;
  Shape extents = x.shape;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) extents[axis] /= y.shape[axis];
  return fill(alpha, beta, y, [&](const Shape& at) {
    const std::vector<double> values = box(x, at, extents);
    if (operation == CUDNN_REDUCE_TENSOR_MAX) return std::ranges::max(values);
    if (operation == CUDNN_REDUCE_TENSOR_MIN) return std::ranges::min(values);
    if (operation == CUDNN_REDUCE_TENSOR_NORM1) return sum_of(values, [](double v) { return std::fabs(v); });
    if (operation == CUDNN_REDUCE_TENSOR_NORM2) return std::sqrt(sum_of(values, square));
    if (operation == CUDNN_REDUCE_TENSOR_MUL)
      return std::accumulate(values.begin(), values.end(), 1.0, std::multiplies());
    return sum_of(values) / (operation == CUDNN_REDUCE_TENSOR_AVG ? values.size() : 1);
  });
}

}  // extern "C"
}  // namespace nodediff::cudnn
