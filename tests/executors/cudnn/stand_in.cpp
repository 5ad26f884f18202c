// Preloaded, this lets the `cudnn` executor run without a GPU. The real cuDNN still validates every descriptor, and
// proposes engines and builds plans for a GPU that is only described to it. Just the calls that would compute are
// replaced, by plain loops that do what cuDNN's reference says of the descriptors they are given.

#include "tests/executors/cudnn/stand_in.h"

#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "engine/ir/elements.h"
#include "executors/cuda/backend.h"
#include "executors/cudnn/handles.h"

std::unique_ptr<nodediff::cuda::Backend> nodediff::cuda::make_gpu_backend(int /*device*/) {
  return make_host_backend();
}

namespace nodediff::cudnn {
namespace {

/// An H100, in the form that CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION takes.
constexpr std::string_view kDevice = R"({
  "deviceName": "H100", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0,
  "multiProcessorCount": 132, "warpSize": 32, "maxCtasPerSM": 32, "maxThreadsPerSM": 2048, "maxThreadsPerBlock": 1024,
  "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "supportCoopLaunch": 1,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024,
  "totalGlobalMem": 85000000000, "l2CacheSize": 52428800, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
  "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535]})";

using Attribute = cudnnBackendAttributeName_t;

/// What was set on a descriptor. It outlives the descriptor, as cuDNN's own copy does.
struct Record {
  std::map<Attribute, Shape> numbers;
  std::map<Attribute, std::shared_ptr<Record>> parts;
};

std::mutex mutex;
std::map<void*, std::shared_ptr<Record>> records;
/// The engine configurations of a graph come from cuDNN, so a plan is taken to be for this thread's latest operation.
thread_local std::shared_ptr<Record> latest_operation;

template <class Function>
Function* real(Function* /*stand_in*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

cudnnStatus_t set(void* descriptor, Attribute name, cudnnBackendAttributeType_t type, std::int64_t count,
                  const void* values) {
  return real(cudnnBackendSetAttribute, "cudnnBackendSetAttribute")(descriptor, name, type, count, values);
}

cudnnStatus_t set_device(void* descriptor, Attribute name) {
  static const cudnnBackendDescriptor_t device = [] {
    cudnnBackendDescriptor_t made = nullptr;
    check(cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made), "device");
    check(set(made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, kDevice.size(), kDevice.data()),
          "device");
    check(cudnnBackendFinalize(made), "device");
    return made;
  }();
  return set(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device);
}

void remember(void* descriptor, Attribute name, cudnnBackendAttributeType_t type, std::int64_t count,
              const void* values) {
  const std::scoped_lock lock(mutex);
  Record& record = *records.at(descriptor);
  const auto* wide = static_cast<const std::int64_t*>(values);
  if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) {
    record = *latest_operation;
  } else if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    record.parts[name] = records.at(*static_cast<void* const*>(values));
    if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS) latest_operation = record.parts[name];
  } else if (type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR) {
    record.numbers[name].assign(wide, wide + count);
  } else if (type == CUDNN_TYPE_FLOAT) {
    record.numbers[name] = {static_cast<std::int64_t>(*static_cast<const float*>(values))};
  } else {
    record.numbers[name] = {*static_cast<const int*>(values)};
  }
}

Elements bound(const Record& tensor, const Record& pack) {
  const Shape& ids = pack.numbers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto place = std::ranges::find(ids, tensor.numbers.at(CUDNN_ATTR_TENSOR_UNIQUE_ID)[0]) - ids.begin();
  const std::int64_t address = pack.numbers.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(place);
  if (address % tensor.numbers.at(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)[0] != 0) throw Error("a tensor is misaligned");
  return {static_cast<cudnnDataType_t>(tensor.numbers.at(CUDNN_ATTR_TENSOR_DATA_TYPE)[0]),
          tensor.numbers.at(CUDNN_ATTR_TENSOR_DIMENSIONS), tensor.numbers.at(CUDNN_ATTR_TENSOR_STRIDES),
          reinterpret_cast<void*>(address)};
}

void convolve(const Record& operation, const Record& pack) {
  const bool forward = operation.parts.contains(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X);
  const auto part = [&](Attribute a, Attribute b) -> const Record& { return *operation.parts.at(forward ? a : b); };
  const auto number = [&](Attribute a, Attribute b) { return operation.numbers.at(forward ? a : b)[0]; };
  Elements x =
      bound(part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX), pack);
  Elements w =
      bound(part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W), pack);
  Elements y =
      bound(part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY), pack);
  const auto& geometry =
      part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC)
          .numbers;
  if (geometry.at(CUDNN_ATTR_CONVOLUTION_CONV_MODE)[0] != CUDNN_CROSS_CORRELATION)
    throw Error("the kernel would be flipped");
  const Shape& strides = geometry.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  const Shape& dilations = geometry.at(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  const Shape& pads = geometry.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);

  const std::int64_t filters_per_group = y.shape[1] / (x.shape[1] / w.shape[1]);
  const std::int64_t filter_size = w.size() / w.shape[0];
  std::vector<Shape> taps;
  for (std::int64_t k = 0; k < filter_size; ++k) taps.push_back(unravel(k, w.shape));
  std::vector<double> sums(forward ? y.size() : x.size());
  for (std::int64_t j = 0; j < y.size(); ++j) {
    const Shape out = unravel(j, y.shape);
    Shape in = out;
    for (std::int64_t k = 0; k < filter_size; ++k) {
      in[1] = out[1] / filters_per_group * w.shape[1] + taps[k][1];
      for (std::size_t a = 2; a < in.size(); ++a)
        in[a] = out[a] * strides[a - 2] + taps[k][a] * dilations[a - 2] - pads[a - 2];
      const std::int64_t i = x.index_of(in);
      if (i >= 0) sums[forward ? j : i] += w.values[out[1] * filter_size + k] * (forward ? x.values[i] : y.values[j]);
    }
  }
  (forward ? y : x)
      .blend(number(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA),
             sums,
             number(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA));
}

}  // namespace

extern "C" {

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = nullptr;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t /*handle*/, cudaStream_t /*stream*/) { return CUDNN_STATUS_SUCCESS; }

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* descriptor) {
  const cudnnStatus_t status = real(cudnnBackendCreateDescriptor, __func__)(type, descriptor);
  const std::scoped_lock lock(mutex);
  records[*descriptor] = std::make_shared<Record>();
  return status;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Attribute name,
                                       cudnnBackendAttributeType_t type, std::int64_t count, const void* values) {
  // The described device takes the place of the handle.
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) return set_device(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  if (name == CUDNN_ATTR_ENGINEHEUR_MODE) check(set_device(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP), "heuristics");
  if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX) check(set_device(descriptor, CUDNN_ATTR_ENGINE_DEVICEPROP), "engine");
  remember(descriptor, name, type, count, values);
  return set(descriptor, name, type, count, values);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t /*handle*/, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  const std::scoped_lock lock(mutex);
  convolve(*records.at(plan), *records.at(pack));
  return CUDNN_STATUS_SUCCESS;
}

}  // extern "C"
}  // namespace nodediff::cudnn
