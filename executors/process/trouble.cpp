#include "executors/process/trouble.h"

#include <algorithm>
#include <cctype>
#include <string>

namespace nodediff {
namespace {

struct Sign {
  FailureCause cause;
  /// In lower case.
  std::string_view words;
};

using enum FailureCause;

/// The first that matches counts: a fault also makes later allocations fail.
constexpr Sign kSigns[]{
    // As cudaGetErrorString and cuGetErrorString give them, then as cuGetErrorName does.
    {DeviceFault, "an illegal memory access was encountered"},
    {DeviceFault, "an illegal instruction was encountered"},
    {DeviceFault, "misaligned address"},
    {DeviceFault, "unspecified launch failure"},
    {DeviceFault, "device-side assert triggered"},
    {DeviceFault, "hardware stack error"},
    {DeviceFault, "invalid program counter"},
    {DeviceFault, "the launch timed out"},
    {DeviceFault, "not supported on global/shared address space"},
    {DeviceFault, "cuda_error_illegal_address"},
    {DeviceFault, "cuda_error_illegal_instruction"},
    {DeviceFault, "cuda_error_misaligned_address"},
    {DeviceFault, "cuda_error_launch_failed"},
    // All that cuBLAS and cuDNN say of a fault.
    {DeviceFault, "_status_execution_failed"},
    // No memory: ONNX Runtime and its arena, cuBLAS and cuDNN, the driver, TensorRT, tinygrad, PyTorch.
    {Machine, "cuda failure 2:"},
    {Machine, "available memory of"},
    {Machine, "failed to allocate memory for requested buffer"},
    {Machine, "_status_alloc_failed"},
    {Machine, "cuda_error_out_of_memory"},
    {Machine, "error code 2: outofmemory"},
    {Machine, "cuda runtime (out of memory)"},
    {Machine, "cuda error 2,"},
    {Machine, "cuda out of memory"},
    // No library, or no device that it can use.
    {Machine, "cudnn is unavailable"},
    {Machine, "cudnn_status_sublibrary_"},
    {Machine, "cannot open shared object file"},
    {Machine, "cuda driver version is insufficient"},
    {Machine, "no cuda-capable device"},
    {Machine, "busy or unavailable"},
    {Machine, "no kernel image is available"},
    {Machine, "uncorrectable ecc error"},
    // ONNX Runtime's status, and what its kernels throw where they switch on a type.
    {NoKernel, " : not_implemented : "},
    {NoKernel, "unsupported data type"},
    {NoKernel, "unsupported input data type"},
    {NoKernel, "unsupported tensor data type"},
    {NoKernel, "unsupported tensor type"},
    {NoKernel, "type not supported for"},
    {NoKernel, "inputs are not supported"},
};

/// No machine has 10 TB to give, so such a request is a kernel's miscalculation.
bool asks_for_too_much(std::string_view message) {
  constexpr std::size_t kDigits = 14;
  for (const std::string_view lead : {"requested buffer of size ", "requested bytes of "}) {
    const std::size_t at = message.find(lead);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = message.substr(at + lead.size());
    return rest.substr(0, rest.find_first_not_of("0123456789")).size() >= kDigits;
  }
  return false;
}

}  // namespace

FailureCause cause_of_failure(std::string_view message) {
  std::string lower(message);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (asks_for_too_much(lower)) return Model;
  for (const Sign& sign : kSigns) {
    if (lower.find(sign.words) != std::string::npos) return sign.cause;
  }
  return Model;
}

}  // namespace nodediff
