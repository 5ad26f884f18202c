#pragma once

#include <functional>
#include <memory>
#include <string>

#include "executors/cuda/call.h"
#include "executors/cuda/module.h"

namespace nodediff::cuda {

/// A library that runs some nodes in place of this folder's kernels.
class Library {
 public:
  virtual ~Library() = default;
  virtual std::string version() const = 0;
  /// False, with nothing done, for a node that it has no routine for.
  virtual bool run(const Op& op, Call& call) = 0;
};

/// Runs a window node by node, with its tensors on the device. After each node it waits, so that a fault is reported
/// against the node, and audits the node's buffers.
class DeviceExecutor final : public Executor {
 public:
  DeviceExecutor(std::shared_ptr<const Runtime> runtime, bool tensor_cores, std::unique_ptr<Library> library = nullptr)
      : runtime_(std::move(runtime)), tensor_cores_(tensor_cores), library_(std::move(library)) {}

  ExecutorTraits traits() const override;
  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override;

  const std::shared_ptr<const Runtime>& runtime() const { return runtime_; }

 private:
  std::shared_ptr<const Runtime> runtime_;
  bool tensor_cores_;
  std::shared_ptr<Library> library_;
};

}  // namespace nodediff::cuda
