#include <cublas_v2.h>

#include <algorithm>
#include <array>

#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "executors/cuda/executor.h"
#include "executors/cuda/gpu/launch.h"
#include "executors/cuda/reference/multiplier.h"

namespace nodediff::cuda {
namespace {

constexpr std::size_t kStageBytes = std::size_t{8} << 20;

/// The errors after which, says the runtime's reference, the process must be restarted to use CUDA again.
bool is_fault(cudaError_t status) {
  constexpr std::array kFaults{cudaErrorIllegalAddress,      cudaErrorLaunchTimeout,      cudaErrorAssert,
                               cudaErrorHardwareStackError,  cudaErrorIllegalInstruction, cudaErrorMisalignedAddress,
                               cudaErrorInvalidAddressSpace, cudaErrorInvalidPc,          cudaErrorLaunchFailure,
                               cudaErrorECCUncorrectable,    cudaErrorContained,          cudaErrorTensorMemoryLeak,
                               cudaErrorMpsClientTerminated, cudaErrorExternalDevice};
  return std::ranges::find(kFaults, status) != kFaults.end();
}

void check(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  const std::string message = text("{}: {} ({})", what, cudaGetErrorString(status), cudaGetErrorName(status));
  if (is_fault(status)) throw DeviceFault(message);
  // Otherwise the next library to ask for the last error would take it for its own.
  cudaGetLastError();
  if (status == cudaErrorMemoryAllocation) throw Unsupported(message);
  throw Error(message);
}

void check(cublasStatus_t status, const char* what) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message = text("{}: {}", what, cublasGetStatusName(status));
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH ||
      status == CUBLAS_STATUS_ALLOC_FAILED) {
    throw Unsupported(message);
  }
  throw Error(message);
}

std::string cuda_version(int number) { return text("{}.{}", number / 1000, number % 1000 / 10); }

std::string cublas_version() {
  std::array<int, 3> parts{};
  check(cublasGetProperty(MAJOR_VERSION, &parts[0]), "cublasGetProperty");
  check(cublasGetProperty(MINOR_VERSION, &parts[1]), "cublasGetProperty");
  check(cublasGetProperty(PATCH_LEVEL, &parts[2]), "cublasGetProperty");
  return text("cuBLAS {}.{}.{}", parts[0], parts[1], parts[2]);
}

std::string library_versions() { return text("{}, CUDA {}", cublas_version(), cuda_version(CUDART_VERSION)); }

cudaDataType blas_type(DType dtype) {
  if (dtype == DType::Float64) return CUDA_R_64F;
  return dtype == DType::Float32 ? CUDA_R_32F : dtype == DType::Float16 ? CUDA_R_16F : CUDA_R_16BF;
}

/// Owns a handle. A failure to release it is dropped: it happens after a fault, or as the process ends.
template <auto kRelease>
struct Release {
  void operator()(auto* handle) const { kRelease(handle); }
};
template <class Handle, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release<kRelease>>;

/// One core copies at a fraction of the bus's speed, and at less from a file whose pages it must map first.
void copy_on_host(void* to, const void* from, std::size_t count) {
  parallel_for(static_cast<std::int64_t>(count), 1 << 20, [&](std::int64_t begin, std::int64_t end) {
    std::memcpy(static_cast<std::byte*>(to) + begin, static_cast<const std::byte*>(from) + begin, end - begin);
  });
}

/// Pinned memory that a copy passes through. With two, the host fills one while the device drains the other.
struct Stage {
  Owned<void*, cudaFreeHost> memory;
  Owned<cudaEvent_t, cudaEventDestroy> done;
};

class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(int device) : device_(device) {
    check(cudaSetDevice(device), "cudaSetDevice");
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
    memory_ = properties.totalGlobalMem;
    int driver = 0;
    check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
    version_ = text("{} (sm_{}{}), {}, driver {}", &properties.name[0], properties.major, properties.minor,
                    library_versions(), cuda_version(driver));

    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    stream_.reset(stream);
    for (Stage& stage : stages_) {
      void* memory = nullptr;
      check(cudaMallocHost(&memory, kStageBytes), "cudaMallocHost");
      stage.memory.reset(memory);
      cudaEvent_t event = nullptr;
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
      stage.done.reset(event);
    }

    cublasHandle_t blas = nullptr;
    check(cublasCreate(&blas), "cublasCreate");
    blas_.reset(blas);
    check(cublasSetStream(blas, stream), "cublasSetStream");
    check(cublasSetMathMode(blas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "cublasSetMathMode");
  }

  std::string name() const override { return "cuda"; }
  std::string version() const override { return version_; }
  std::string blas_name() const override { return "cuBLAS gemm"; }
  Device device() const override { return {Device::Kind::Cuda, device_}; }
  std::size_t memory() const override { return memory_; }

  void* bind() override { return stream(); }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    bind();
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    check(status, "cudaMalloc");
    // cudaFree waits for the work that may still be using the memory.
    return {static_cast<std::byte*>(memory), [device = device_](std::byte* block) {
              if (cudaSetDevice(device) == cudaSuccess) cudaFree(block);
            }};
  }

  void fill(void* to, std::uint8_t byte, std::size_t count) override {
    check(cudaMemsetAsync(to, byte, count, stream()), "cudaMemsetAsync");
  }

  void copy(void* to, const void* from, std::size_t count) override {
    check(cudaMemcpyAsync(to, from, count, cudaMemcpyDeviceToDevice, stream()), "cudaMemcpyAsync");
  }

  void upload(void* to, std::span<const std::byte> from) override {
    const std::scoped_lock lock(staging_);
    for (std::size_t done = 0; done < from.size(); done += kStageBytes) {
      const std::size_t count = std::min(kStageBytes, from.size() - done);
      const Stage& stage = next_stage();
      copy_on_host(stage.memory.get(), from.data() + done, count);
      check(cudaMemcpyAsync(static_cast<std::byte*>(to) + done, stage.memory.get(), count, cudaMemcpyHostToDevice,
                            stream()),
            "cudaMemcpyAsync");
      check(cudaEventRecord(stage.done.get(), stream()), "cudaEventRecord");
    }
  }

  void download(std::span<std::byte> to, const void* from) override {
    const std::scoped_lock lock(staging_);
    for (std::size_t done = 0; done < to.size(); done += kStageBytes) {
      const std::size_t count = std::min(kStageBytes, to.size() - done);
      const Stage& stage = next_stage();
      check(cudaMemcpyAsync(stage.memory.get(), static_cast<const std::byte*>(from) + done, count,
                            cudaMemcpyDeviceToHost, stream()),
            "cudaMemcpyAsync");
      synchronize();
      copy_on_host(to.data() + done, stage.memory.get(), count);
    }
  }

  void launch(const Launch& launch) override { check(launch_on_gpu(launch, stream()), "cudaLaunchKernel"); }

  void gemm(const BlasGemm& g) override {
    bind();
    // Alpha and beta have the type of the sums.
    static constexpr std::array<float, 2> kSingles{1, 0};
    static constexpr std::array<double, 2> kDoubles{1, 0};
    const bool wide = g.c.dtype == DType::Float64;
    const void* one = wide ? static_cast<const void*>(&kDoubles[0]) : &kSingles[0];
    const void* zero = wide ? static_cast<const void*>(&kDoubles[1]) : &kSingles[1];
    const auto operation = [](const BlasGemm::Matrix& matrix) { return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const cublasComputeType_t compute = wide                          ? CUBLAS_COMPUTE_64F
                                        : !g.tensor_cores             ? CUBLAS_COMPUTE_32F_PEDANTIC
                                        : g.a.dtype == DType::Float32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                      : CUBLAS_COMPUTE_32F;
    check(cublasGemmStridedBatchedEx(blas_.get(), operation(g.a), operation(g.b), g.m, g.n, g.k, one,  //
                                     g.a.data, blas_type(g.a.dtype), g.a.leading, g.a.stride,          //
                                     g.b.data, blas_type(g.b.dtype), g.b.leading, g.b.stride, zero,    //
                                     g.c.data, blas_type(g.c.dtype), g.c.leading, g.c.stride,          //
                                     g.batch, compute, CUBLAS_GEMM_DEFAULT),
          "cublasGemmStridedBatchedEx");
  }

  void synchronize() override { check(cudaStreamSynchronize(stream()), "cudaStreamSynchronize"); }

 private:
  /// The current device belongs to the thread, and tasks move between threads.
  cudaStream_t stream() const {
    check(cudaSetDevice(device_), "cudaSetDevice");
    return stream_.get();
  }

  const Stage& next_stage() {
    const Stage& stage = stages_[turn_++ % stages_.size()];
    check(cudaEventSynchronize(stage.done.get()), "cudaEventSynchronize");
    return stage;
  }

  int device_;
  std::size_t memory_ = 0;
  std::string version_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<cublasHandle_t, cublasDestroy> blas_;
  std::mutex staging_;
  std::array<Stage, 2> stages_;
  std::size_t turn_ = 0;
};

/// Throws Error unless this device exists.
void require_device(int device) {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  require(driver != 0, "no NVIDIA driver is installed");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  require(status != cudaErrorInsufficientDriver, "the NVIDIA driver supports only CUDA {}", cuda_version(driver));
  check(status, "cudaGetDeviceCount");
  require(device < count, "there is no device {}: this machine has {}", device, counted(count, "GPU"));
}

/// Throws Error if the kernels were not compiled for this device, which would otherwise be blamed on the first node.
void require_kernels(Backend& backend) {
  const std::shared_ptr<std::byte> memory = backend.allocate(1);
  require(memory != nullptr, "the device is out of memory");
  backend.fill(memory.get(), 0, 1);
  const Ref byte{memory.get(), DType::UInt8, 1};
  const Copy kernel{byte, byte, {}};
  backend.launch({AllKernels::number_of<Copy>(), &kernel, 1});
  backend.synchronize();
}

}  // namespace

std::unique_ptr<Backend> make_gpu_backend(int device) {
  try {
    require_device(device);
    auto backend = std::make_unique<GpuBackend>(device);
    require_kernels(*backend);
    return backend;
  } catch (const Error& error) {
    unsupported("{}; loaded {}", error.what(), library_versions());
  }
}

void nodediff_make_cuda(const Options& options, std::unique_ptr<Executor>& executor) {
  executor = std::make_unique<DeviceExecutor>(
      std::make_shared<Runtime>(make_gpu_backend(options.device), options.on_fault), options.tensor_cores);
}

void nodediff_make_cuda_multiplier(const Options& options, std::unique_ptr<Multiplier>& multiplier) {
  multiplier =
      std::make_unique<DeviceMultiplier>(std::make_shared<Runtime>(make_gpu_backend(options.device), options.on_fault));
}

}  // namespace nodediff::cuda
