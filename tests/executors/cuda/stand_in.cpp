// Linked to the real gpu/backend.cpp, this stands in for the CUDA runtime and cuBLAS. It keeps the properties of CUDA
// that the host build lacks: work runs only once somebody waits for it, the host cannot touch device memory, a fault
// fails every later call on every thread, and memory runs out. The kernels are those of `cuda-host`.
//
//   CUDA_STAND_IN_FAULT=unary:N   a unary kernel over N elements meets an illegal address
//   CUDA_STAND_IN_FAULT=gemm:N    so does a product with N columns that avoids tensor cores
//   CUDA_STAND_IN_FAULT=dgemm:N   so does a float64 product with N columns
//   CUDA_STAND_IN_WRONG=TYPE      products in float64 or float32 leave out their last term, and report success
//   CUDA_STAND_IN_MEMORY=BYTES    the size of the device's memory

#include <cublas_v2.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "executors/cuda/gpu/launch.h"
#include "executors/cuda/host/blas.h"
#include "executors/cuda/kernels/all.h"

struct CUstream_st {
  int device = 0;
  std::list<std::function<void()>> queue;
  std::size_t done = 0;
};

struct CUevent_st {
  CUstream_st* stream = nullptr;
  /// How much of the stream's work comes before it.
  std::size_t place = 0;
};

struct cublasContext {
  CUstream_st* stream = nullptr;
};

namespace nodediff::cuda {
namespace {

constexpr int kDevices = 2;
constexpr std::size_t kPage = 4096;
constexpr std::size_t kAddressSpace = std::size_t{64} << 30U;
constexpr std::size_t kEverything = ~std::size_t{0};

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

struct Machine {
  const std::string fault = setting("CUDA_STAND_IN_FAULT");
  const std::string wrong = setting("CUDA_STAND_IN_WRONG");
  const std::size_t capacity = std::strtoull(setting("CUDA_STAND_IN_MEMORY").c_str(), nullptr, 10);
  const std::unique_ptr<Backend> kernels = make_host_backend();
  char* const memory =
      static_cast<char*>(mmap(nullptr, kAddressSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));

  std::mutex mutex;
  cudaError_t sticky = cudaSuccess;
  std::list<CUstream_st> streams;
  /// Sizes by address.
  std::map<const char*, std::size_t> on_device;
  std::map<const char*, std::size_t> pinned;
  std::size_t handed_out = 0;
  std::size_t in_use = 0;

  /// Device memory can be touched only meanwhile.
  cudaError_t drain(CUstream_st& stream, std::size_t place = kEverything) {
    if (stream.queue.empty() || stream.done >= place) return sticky;
    mprotect(memory, handed_out, PROT_READ | PROT_WRITE);
    for (; !stream.queue.empty() && stream.done < place && sticky == cudaSuccess; ++stream.done) {
      stream.queue.front()();
      stream.queue.pop_front();
    }
    mprotect(memory, handed_out, PROT_NONE);
    return sticky;
  }

  void drain_all() {
    for (CUstream_st& stream : streams) drain(stream);
  }
};

/// Never destroyed, since executors may outlive `main`.
Machine& machine() {
  static Machine* const only = std::make_unique<Machine>().release();
  return *only;
}

thread_local int current_device = 0;

template <class Work>
cudaError_t unless_faulted(const Work& work) {
  const std::scoped_lock lock(machine().mutex);
  return machine().sticky != cudaSuccess ? machine().sticky : work(machine());
}

bool holds(const std::map<const char*, std::size_t>& blocks, const void* address, std::size_t count) {
  const auto* first = static_cast<const char*>(address);
  const auto after = blocks.upper_bound(first);
  return after != blocks.begin() && first + count <= std::prev(after)->first + std::prev(after)->second;
}

/// `name` is what CUDA_STAND_IN_FAULT would call this work.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work, const std::string& name = "") {
  return unless_faulted([&](Machine& m) {
    if (stream->device != current_device) return cudaErrorInvalidResourceHandle;
    if (!name.empty() && name == m.fault) work = [&m] { m.sticky = cudaErrorIllegalAddress; };
    stream->queue.push_back(std::move(work));
    return cudaSuccess;
  });
}

template <class... Kernels>
std::size_t size_of_arguments(KernelList<Kernels...> /*list*/, int kernel) {
  constexpr std::size_t kSizes[] = {sizeof(Kernels)...};
  return kSizes[kernel];
}

BlasGemm::Matrix matrix(const void* data, cudaDataType type, cublasOperation_t operation, int leading,
                        long long stride) {
  const DType dtype = type == CUDA_R_64F   ? DType::Float64
                      : type == CUDA_R_32F ? DType::Float32
                      : type == CUDA_R_16F ? DType::Float16
                                           : DType::BFloat16;
  return {const_cast<void*>(data), dtype, operation == CUBLAS_OP_T, leading, stride};
}

}  // namespace

cudaError_t launch_on_gpu(const Launch& launch, cudaStream_t stream) {
  const auto* bytes = static_cast<const std::byte*>(launch.arguments);
  const std::vector arguments(bytes, bytes + size_of_arguments(AllKernels{}, launch.kernel));
  return enqueue(
      stream, [=] { machine().kernels->launch({launch.kernel, arguments.data(), launch.count, launch.lanes}); },
      launch.kernel == AllKernels::number_of<Unary>() ? "unary:" + std::to_string(launch.count) : "");
}

extern "C" {

const char* cudaGetErrorName(cudaError_t status) {
  return status == cudaErrorIllegalAddress ? "cudaErrorIllegalAddress" : "cudaErrorUnknown";
}

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorIllegalAddress ? "an illegal memory access was encountered" : "the stand-in was misused";
}

cudaError_t cudaGetLastError() {
  return unless_faulted([](Machine&) { return cudaSuccess; });
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  current_device = device;
  return cudaGetLastError();
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {.name = "stand-in, no GPU",
                 .totalGlobalMem = machine().capacity > 0 ? machine().capacity : kAddressSpace / 8,
                 .major = 8};
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, std::size_t bytes) {
  return unless_faulted([&](Machine& m) {
    if ((m.capacity > 0 && m.in_use + bytes > m.capacity) || m.handed_out + bytes + kPage > kAddressSpace) {
      std::fputs("stand-in: out of memory\n", stderr);
      return cudaErrorMemoryAllocation;
    }
    *address = m.memory + std::exchange(m.handed_out, m.handed_out + (bytes + kPage - 1) / kPage * kPage);
    m.in_use += m.on_device[static_cast<char*>(*address)] = bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaFree(void* address) {
  return unless_faulted([&](Machine& m) {
    m.drain_all();
    const std::size_t bytes = m.on_device.extract(static_cast<char*>(address)).mapped();
    madvise(address, bytes, MADV_DONTNEED);
    m.in_use -= bytes;
    return m.sticky;
  });
}

cudaError_t cudaMallocHost(void** address, std::size_t bytes) {
  return unless_faulted([&](Machine& m) {
    *address = std::malloc(bytes);
    m.pinned[static_cast<char*>(*address)] = bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaFreeHost(void* address) {
  return unless_faulted([&](Machine& m) {
    m.drain_all();
    m.pinned.erase(static_cast<char*>(address));
    std::free(address);
    return m.sticky;
  });
}

cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t count, cudaStream_t stream) {
  return enqueue(stream, [=] {
    if (!holds(machine().on_device, to, count)) machine().sticky = cudaErrorIllegalAddress;
    if (machine().sticky == cudaSuccess) std::memset(to, byte, count);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
  return enqueue(stream, [=] {
    Machine& m = machine();
    if (!holds(kind == cudaMemcpyDeviceToHost ? m.pinned : m.on_device, to, count) ||
        !holds(kind == cudaMemcpyHostToDevice ? m.pinned : m.on_device, from, count)) {
      m.sticky = cudaErrorIllegalAddress;
    }
    if (m.sticky == cudaSuccess) std::memcpy(to, from, count);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return unless_faulted([&](Machine& m) {
    *stream = &m.streams.emplace_back(current_device);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return unless_faulted([&](Machine& m) { return m.drain(*stream); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = std::make_unique<CUevent_st>().release();
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return unless_faulted([&](Machine&) {
    *event = {stream, stream->done + stream->queue.size()};
    return cudaSuccess;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return unless_faulted(
      [&](Machine& m) { return event->stream != nullptr ? m.drain(*event->stream, event->place) : cudaSuccess; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  std::default_delete<CUevent_st>()(event);
  return cudaSuccess;
}

const char* cublasGetStatusName(cublasStatus_t /*status*/) { return "CUBLAS_STATUS_EXECUTION_FAILED"; }

cublasStatus_t cublasGetProperty(libraryPropertyType /*type*/, int* value) {
  *value = 0;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = std::make_unique<cublasContext>().release();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  std::default_delete<cublasContext>()(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t a_operation,
                                          cublasOperation_t b_operation, int m, int n, int k, const void* alpha,
                                          const void* a, cudaDataType a_type, int a_leading, long long a_stride,
                                          const void* b, cudaDataType b_type, int b_leading, long long b_stride,
                                          const void* beta, void* c, cudaDataType c_type, int c_leading,
                                          long long c_stride, int batch, cublasComputeType_t compute,
                                          cublasGemmAlgo_t /*algorithm*/) {
  const bool wide = compute == CUBLAS_COMPUTE_64F;
  const auto number = [&](const void* at) {
    return wide ? *static_cast<const double*>(at) : *static_cast<const float*>(at);
  };
  if (wide != (c_type == CUDA_R_64F) || number(alpha) != 1 || number(beta) != 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  const BlasGemm gemm{m,
                      n,
                      machine().wrong == (wide ? "float64" : "float32") ? k - 1 : k,
                      matrix(a, a_type, a_operation, a_leading, a_stride),
                      matrix(b, b_type, b_operation, b_leading, b_stride),
                      matrix(c, c_type, CUBLAS_OP_N, c_leading, c_stride),
                      batch,
                      !wide && compute != CUBLAS_COMPUTE_32F_PEDANTIC};
  const cudaError_t status = enqueue(
      handle->stream, [gemm] { gemm_on_host(gemm); },
      gemm.tensor_cores ? "" : (wide ? "dgemm:" : "gemm:") + std::to_string(m));
  // cuBLAS does not say that the cause is a fault.
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
}  // namespace nodediff::cuda
