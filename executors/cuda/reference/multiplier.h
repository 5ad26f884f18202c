#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "executors/cpu/product/multiplier.h"
#include "executors/cuda/runtime.h"

namespace nodediff::cuda {

/// Multiplies for the reference. Factors are uploaded as they are stored, and widened on the device a panel at a time.
/// It leaves a product to the host if the device has no room for it.
class DeviceMultiplier final : public Multiplier {
 public:
  explicit DeviceMultiplier(std::shared_ptr<const Runtime> runtime) : runtime_(std::move(runtime)) {}

  std::string name() const override;
  bool multiply(const cpu::Product& product, std::span<const cpu::Pass> passes) const override;

 private:
  /// A copy that stays on the device for as long as the host holds the original.
  struct Resident {
    std::weak_ptr<const Storage> original;
    Tensor copy;
  };

  Tensor resident(const Tensor& data) const;

  std::shared_ptr<const Runtime> runtime_;
  /// The device has one stream, so products that took turns on it would only add up their panels.
  mutable std::mutex mutex_;
  /// By the original's address and size in bytes.
  mutable std::map<std::pair<const std::byte*, std::size_t>, Resident> residents_;
};

}  // namespace nodediff::cuda
