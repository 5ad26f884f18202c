#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "nodediff/error.h"
#include "nodediff/tensor.h"

namespace nodediff::cuda {

/// A kernel faulted. CUDA cannot recover from that within a process.
class DeviceFault : public Error {
 public:
  using Error::Error;
};

struct Launch {
  /// The kernel's place in AllKernels.
  int kernel = 0;
  const void* arguments = nullptr;
  /// Items, or blocks of `lanes` threads for a block kernel. Not 0.
  std::int64_t count = 0;
  int lanes = 1;
};

/// The arguments of cublasGemmStridedBatchedEx, with alpha 1 and beta 0: C = op(A) op(B), all in column-major order.
/// Sums are float32, or float64 if all three are.
struct BlasGemm {
  struct Matrix {
    void* data = nullptr;
    DType dtype = DType::Undefined;
    bool transposed = false;
    int leading = 1;
    std::int64_t stride = 0;
  };
  int m = 0;
  int n = 0;
  int k = 0;
  Matrix a;
  Matrix b;
  Matrix c;
  int batch = 1;
  /// Tensor cores may be used, which round float32 operands to TF32.
  bool tensor_cores = false;
};

/// All that differs between a GPU and the host build: memory, one stream of work, and a BLAS. Any thread may call it.
/// Failures throw DeviceFault or Error.
class Backend {
 public:
  virtual ~Backend() = default;

  /// "cuda" or "cuda-host"
  virtual std::string name() const = 0;
  /// The device and the versions of its libraries.
  virtual std::string version() const = 0;
  virtual std::string blas_name() const = 0;
  virtual Device device() const = 0;
  /// All that the device has, in bytes.
  virtual std::size_t memory() const = 0;

  /// Aligned to 64 bytes or more. Null if the device is out of memory.
  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;
  virtual void fill(void* to, std::uint8_t byte, std::size_t count) = 0;
  /// `from` may be freed as soon as this returns.
  virtual void upload(void* to, std::span<const std::byte> from) = 0;
  virtual void copy(void* to, const void* from, std::size_t count) = 0;
  virtual void launch(const Launch& launch) = 0;
  virtual void gemm(const BlasGemm& gemm) = 0;

  /// These two wait for all earlier work.
  virtual void download(std::span<std::byte> to, const void* from) = 0;
  virtual void synchronize() = 0;

  /// Makes the device current on this thread, and gives the cudaStream_t for another library to work on.
  virtual void* bind() = 0;
};

std::unique_ptr<Backend> make_host_backend();
/// In the module `cuda` only. Throws Unsupported, with the reason and the versions, where there is no such GPU.
std::unique_ptr<Backend> make_gpu_backend(int device);

}  // namespace nodediff::cuda
