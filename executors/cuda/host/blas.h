#pragma once

#include "executors/cuda/backend.h"

namespace nodediff::cuda {

/// Does what cuBLAS documents for these arguments, and throws Error for those that it documents as invalid.
/// Where tensor cores may be used, it computes as an H100's do.
void gemm_on_host(const BlasGemm& gemm);

}  // namespace nodediff::cuda
