#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "engine/judge/device.h"
#include "executors/cuda/backend.h"
#include "executors/cuda/kernels/all.h"
#include "executors/cuda/module.h"

namespace nodediff::cuda {

/// A backend with a pool of its memory. Tensors keep it alive, so they may outlive their executor.
class Runtime final : public DeviceJudge, public std::enable_shared_from_this<Runtime> {
 public:
  explicit Runtime(std::unique_ptr<Backend> backend, FaultHandler on_fault = nullptr)
      : backend_(std::move(backend)), on_fault_(on_fault) {}

  Backend& backend() const { return *backend_; }

  /// Whoever catches a DeviceFault says so here first: it may reach any thread, and any executor on the device.
  void report_fault(const std::string& cause) const {
    if (on_fault_ != nullptr) on_fault_(cause);
  }

  /// A row-major device tensor between two guard zones. All three are filled with `poison`. Throws Unsupported if the
  /// device is out of memory.
  Tensor allocate(DType dtype, const Shape& shape, std::uint8_t poison = kPoison) const;
  /// The tensor itself if it is row-major and of this runtime, otherwise a copy that is.
  Tensor upload(const Tensor& tensor) const;

  /// Runs `kernel(i)` for each i in [0, count).
  template <class Kernel>
  void launch(Index count, const Kernel& kernel) const {
    static_assert(!BlockKernel<Kernel>);
    if (count > 0) backend_->launch({AllKernels::number_of<Kernel>(), &kernel, count});
  }

  /// Runs `kernel(block, i)` for each i in [0, count), on blocks sized to work on `length` elements.
  template <BlockKernel Kernel>
  void launch_blocks(Index count, Index length, const Kernel& kernel) const {
    int lanes = 1;
    while (lanes < kMostLanes && 4 * lanes < length) lanes *= 2;
    if (count > 0) backend_->launch({AllKernels::number_of<Kernel>(), &kernel, count, lanes});
  }

  /// These compare on the host if the device has no room.
  Screening screen(const Tensor& actual, const Target& target) const override;
  Screening screen(const Tensor& actual, const Tensor& expected, double allowed) const override;

 private:
  class Buffer;

  std::shared_ptr<std::byte> take(std::size_t capacity) const;
  void give_back(std::size_t capacity, std::shared_ptr<std::byte> block) const;

  std::unique_ptr<Backend> backend_;
  FaultHandler on_fault_;
  mutable std::mutex mutex_;
  /// By capacity. All work is on one stream, so a block can be handed out again while its last reader is still queued.
  mutable std::multimap<std::size_t, std::shared_ptr<std::byte>> spare_;
  mutable std::size_t spare_bytes_ = 0;
};

/// The elements of a row-major device tensor. Null for no tensor.
inline Ref ref_of(const Tensor& tensor) {
  if (!tensor) return {};
  return {tensor.bytes(), tensor.dtype(), static_cast<int>(width_of(tensor.dtype()))};
}

}  // namespace nodediff::cuda
