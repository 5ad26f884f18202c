#pragma once

#include <cuda_runtime_api.h>

#include "executors/cuda/backend.h"

namespace nodediff::cuda {

/// Queues a kernel on a stream of the current device.
cudaError_t launch_on_gpu(const Launch& launch, cudaStream_t stream);

}  // namespace nodediff::cuda
