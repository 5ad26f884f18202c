#include "executors/cuda/runtime.h"

#include <sanitizer/asan_interface.h>

#include <bit>

#include "engine/platform/memory.h"
#include "engine/support/text.h"

namespace nodediff::cuda {
namespace {

/// The host build's spare blocks count against the memory limit, so it keeps few.
std::size_t most_spare_bytes(const Device& device) {
  return device.kind == Device::Kind::Cuda ? std::size_t{1} << 30 : std::min(memory_limit() / 16, std::size_t{1} << 26);
}

/// Eight sizes per power of two: similar tensors share blocks, and at most an eighth is wasted.
std::size_t capacity_for(std::size_t bytes) {
  const std::size_t needed = bytes + 2 * kGuardBytes;
  const std::size_t step = std::bit_floor(needed) / 8;
  return (needed + step - 1) / step * step;
}

bool is_row_major(const Tensor& tensor) {
  return tensor.size() <= 1 || tensor.strides() == dense_strides(tensor.shape());
}

}  // namespace

class Runtime::Buffer final : public Storage {
 public:
  Buffer(std::shared_ptr<const Runtime> runtime, std::shared_ptr<std::byte> block, std::size_t size)
      : Storage(block.get() + kGuardBytes, size, runtime->backend().device()),
        runtime_(std::move(runtime)),
        block_(std::move(block)) {
    // Lets AddressSanitizer see into the pool. Only the host backend is ever built with it.
    ASAN_POISON_MEMORY_REGION(block_.get(), capacity_for(size));
    ASAN_UNPOISON_MEMORY_REGION(data(), size);
  }

  ~Buffer() override {
    ASAN_UNPOISON_MEMORY_REGION(block_.get(), capacity_for(size()));
    runtime_->give_back(capacity_for(size()), std::move(block_));
  }

  void download(std::size_t offset, std::span<std::byte> to) const override try {
    runtime_->backend().download(to, data() + offset);
  } catch (const DeviceFault& fault) {
    runtime_->report_fault(fault.what());
    throw;
  }

  const DeviceJudge* judge() const override { return runtime_.get(); }

 private:
  std::shared_ptr<const Runtime> runtime_;
  std::shared_ptr<std::byte> block_;
};

std::shared_ptr<std::byte> Runtime::take(std::size_t capacity) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = spare_.find(capacity); found != spare_.end()) {
    spare_bytes_ -= capacity;
    return std::move(spare_.extract(found).mapped());
  }
  if (auto block = backend_->allocate(capacity)) return block;
  spare_.clear();
  spare_bytes_ = 0;
  if (auto block = backend_->allocate(capacity)) return block;
  unsupported("the device has no room for another {}", size_text(static_cast<double>(capacity)));
}

void Runtime::give_back(std::size_t capacity, std::shared_ptr<std::byte> block) const {
  const std::scoped_lock lock(mutex_);
  spare_.emplace(capacity, std::move(block));
  spare_bytes_ += capacity;
  while (spare_bytes_ > most_spare_bytes(backend_->device())) {
    spare_bytes_ -= spare_.extract(std::prev(spare_.end())).key();
  }
}

Tensor Runtime::allocate(DType dtype, const Shape& shape, std::uint8_t poison) const {
  if (dtype == DType::String || width_of(dtype) > 8) unsupported("the device holds no {} tensors", name_of(dtype));
  const std::size_t bytes = element_count(shape) * width_of(dtype);
  std::shared_ptr<std::byte> block = take(capacity_for(bytes));
  backend_->fill(block.get(), poison, bytes + 2 * kGuardBytes);
  return {dtype, shape, dense_strides(shape), 0, std::make_shared<Buffer>(shared_from_this(), std::move(block), bytes)};
}

Tensor Runtime::upload(const Tensor& tensor) const {
  if (tensor.storage() && tensor.storage()->judge() == this && is_row_major(tensor)) return tensor;
  Tensor copy = allocate(tensor.dtype(), tensor.shape());
  const Tensor host = tensor.dense();
  if (host.size() > 0) backend_->upload(copy.bytes(), {host.bytes(), host.byte_size()});
  return copy;
}

}  // namespace nodediff::cuda
