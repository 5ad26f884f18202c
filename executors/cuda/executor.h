#pragma once

#include <memory>
#include <string>

#include "executors/cuda/call.h"
#include "executors/cuda/module.h"

namespace nodediff::cuda {

/// What runs in one go: a node, or several that a library has made one, which go by the number of the last.
struct Unit {
  NodeId id = kAbsent;
  Node node;
};

/// A library that runs some nodes in place of this folder's kernels.
class Library {
 public:
  virtual ~Library() = default;
  virtual std::string version() const = 0;
  /// False, with nothing done, for a node that it has no routine for.
  virtual bool run(const Op& op, Call& call) = 0;

  virtual bool fuses() const { return false; }
  /// Joins the nodes of a window that it would rather run together.
  virtual void fuse(const Window& /*window*/, std::vector<Unit>& /*units*/) const {}
  /// It was told which kernel to run, whatever `math` says.
  virtual bool overrides_math() const { return false; }
};

/// What the plans of an executor share with it.
struct Equipment {
  std::shared_ptr<const Runtime> runtime;
  bool tensor_cores = false;
  std::unique_ptr<Library> library;
  /// How many of a lone node's kernels have had their turn. A plan cannot count them: it may be made anew for each run.
  std::size_t turn = 0;
};

/// Runs a window node by node, with its tensors on the device. After each node it waits, so that a fault is reported
/// against the node, and checks the node's buffers.
class DeviceExecutor final : public Executor {
 public:
  DeviceExecutor(std::shared_ptr<const Runtime> runtime, bool tensor_cores, std::unique_ptr<Library> library = nullptr)
      : equipment_(std::make_shared<Equipment>(std::move(runtime), tensor_cores, std::move(library))) {}

  ExecutorTraits traits() const override;
  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override;

  const std::shared_ptr<const Runtime>& runtime() const { return equipment_->runtime; }

 private:
  std::shared_ptr<Equipment> equipment_;
};

}  // namespace nodediff::cuda
