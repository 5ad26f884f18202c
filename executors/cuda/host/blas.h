#pragma once

#include "executors/cuda/backend.h"

namespace nodediff::cuda {

/// Does what cuBLAS documents for these arguments, and throws Error for those that it documents as invalid.
void gemm_on_host(const BlasGemm& gemm);

}  // namespace nodediff::cuda
