#include <algorithm>

#include "engine/platform/memory.h"
#include "engine/support/parallel.h"
#include "executors/cuda/host/blas.h"
#include "executors/cuda/kernels/all.h"

namespace nodediff::cuda {
namespace {

template <class Kernel>
void run(const Launch& launch) {
  const Kernel& kernel = *static_cast<const Kernel*>(launch.arguments);
  if constexpr (BlockKernel<Kernel>) {
    parallel_for(launch.count, 2048 / launch.lanes, [&](Index begin, Index end) {
      typename Kernel::Shared shared[kMostLanes];
      Block block(launch.lanes, shared);
      for (Index i = begin; i < end; ++i) kernel(block, i);
    });
  } else {
    parallel_for(launch.count, 16384, [&](Index begin, Index end) {
      // A copy of its own, which no store through a Ref can be taken to change.
      const Kernel local = kernel;
      for (Index i = begin; i < end; ++i) local(i);
    });
  }
}

template <class... Kernels>
void run_one_of(KernelList<Kernels...> /*list*/, const Launch& launch) {
  static constexpr void (*kTable[])(const Launch&) = {run<Kernels>...};
  kTable[launch.kernel](launch);
}

class HostBackend final : public Backend {
 public:
  std::string name() const override { return "cuda-host"; }
  std::string version() const override { return "CPU build, no GPU"; }
  std::string blas_name() const override { return "cuda-host gemm"; }
  Device device() const override { return {}; }
  std::size_t memory() const override { return memory_limit(); }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    const std::shared_ptr<const Storage> storage = nodediff::allocate(bytes);
    return {storage, storage->data()};
  }

  void fill(void* to, std::uint8_t byte, std::size_t count) override { std::memset(to, byte, count); }
  void upload(void* to, std::span<const std::byte> from) override { copy(to, from.data(), from.size()); }
  void download(std::span<std::byte> to, const void* from) override { copy(to.data(), from, to.size()); }
  void copy(void* to, const void* from, std::size_t count) override {
    if (count > 0) std::memcpy(to, from, count);
  }

  void launch(const Launch& launch) override { run_one_of(AllKernels{}, launch); }
  void gemm(const BlasGemm& gemm) override { gemm_on_host(gemm); }
  void synchronize() override {}
  void* bind() override { return nullptr; }
};

}  // namespace

std::unique_ptr<Backend> make_host_backend() { return std::make_unique<HostBackend>(); }

}  // namespace nodediff::cuda
