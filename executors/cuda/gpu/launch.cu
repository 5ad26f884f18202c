#include "executors/cuda/gpu/launch.h"
#include "executors/cuda/kernels/all.h"

namespace nodediff::cuda {
namespace {

constexpr Index kMostBlocks = Index{1} << 20;

template <class Kernel>
__global__ void __launch_bounds__(kMostLanes) run_items(const __grid_constant__ Kernel kernel, const Index count) {
  const Index step = Index{gridDim.x} * blockDim.x;
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) kernel(i);
}

template <class Kernel>
__global__ void __launch_bounds__(kMostLanes) run_blocks(const __grid_constant__ Kernel kernel, const Index count) {
  extern __shared__ std::uint64_t shared[];
  static_assert(alignof(typename Kernel::Shared) <= alignof(std::uint64_t));
  Block block(static_cast<int>(blockDim.x), shared);
  for (Index i = blockIdx.x; i < count; i += gridDim.x) kernel(block, i);
}

dim3 grid_of(Index blocks) { return {static_cast<unsigned>(blocks < kMostBlocks ? blocks : kMostBlocks)}; }

template <class Kernel>
cudaError_t start(const Launch& launch, cudaStream_t stream) {
  static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) + sizeof(Index) <= 4096);
  Index count = launch.count;
  void* arguments[] = {const_cast<void*>(launch.arguments), &count};
  if constexpr (BlockKernel<Kernel>) {
    return cudaLaunchKernel(run_blocks<Kernel>, grid_of(count), dim3(launch.lanes), arguments,
                            launch.lanes * sizeof(typename Kernel::Shared), stream);
  } else {
    return cudaLaunchKernel(run_items<Kernel>, grid_of((count + kMostLanes - 1) / kMostLanes), dim3(kMostLanes),
                            arguments, 0, stream);
  }
}

template <class... Kernels>
cudaError_t start_one_of(KernelList<Kernels...> /*list*/, const Launch& launch, cudaStream_t stream) {
  static constexpr cudaError_t (*kTable[])(const Launch&, cudaStream_t) = {start<Kernels>...};
  return kTable[launch.kernel](launch, stream);
}

}  // namespace

cudaError_t launch_on_gpu(const Launch& launch, cudaStream_t stream) {
  return start_one_of(AllKernels{}, launch, stream);
}

}  // namespace nodediff::cuda
