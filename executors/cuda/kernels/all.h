#pragma once

#include <type_traits>

#include "executors/cuda/kernels/attention.h"
#include "executors/cuda/kernels/buffer_check.h"
#include "executors/cuda/kernels/compare.h"
#include "executors/cuda/kernels/elementwise.h"
#include "executors/cuda/kernels/movement.h"
#include "executors/cuda/kernels/normalization.h"
#include "executors/cuda/kernels/product.h"
#include "executors/cuda/kernels/quantize.h"
#include "executors/cuda/kernels/recurrent.h"
#include "executors/cuda/kernels/reduction.h"
#include "executors/cuda/kernels/resample.h"
#include "executors/cuda/kernels/selection.h"
#include "executors/cuda/kernels/sliding.h"
#include "executors/cuda/reference/kernels.h"

namespace nodediff::cuda {

template <class... Kernels>
struct KernelList {
  template <class Kernel>
    requires(std::is_same_v<Kernel, Kernels> || ...)
  static constexpr int number_of() {
    int number = 0;
    static_cast<void>(((std::is_same_v<Kernel, Kernels> || ++number < 0) || ...));
    return number;
  }
};

/// A backend compiles each of these, and launches it by its place in the list. So nvcc sees no other code.
using AllKernels = KernelList<FindPoison, CheckGuards, Compare<DType::Float32>, Compare<DType::Float16>,
                              Compare<DType::BFloat16>, Unary, Binary, Accumulate, Clip, Select, Cast, Range, Copy, Pad,
                              Triangle, Gather, GatherElements, GatherSlices, ScatterElements, ScatterSlices, Reduce,
                              ArgExtreme, Scan, Softmax, Normalize, UnitNorm, BatchNorm, LocalResponse, Pool, Unfold,
                              Fold, AddBias, IntegerProduct, Contract, Quantize, Unpack, Resample, SampleGrid, KeyMask,
                              Weigh, Rotate, Cell, Merge, Suppress, reference::WidenPanel, reference::PlaceSums>;

}  // namespace nodediff::cuda
