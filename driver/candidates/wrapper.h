#pragma once

#include <memory>

#include "nodediff/executor.h"

namespace nodediff {

/// Forwards all to another executor. A subclass overrides what it changes.
class ExecutorWrapper : public Executor {
 public:
  explicit ExecutorWrapper(std::shared_ptr<Executor> inner = nullptr) : inner_(std::move(inner)) {}

  ExecutorTraits traits() const override { return inner_->traits(); }

  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    return inner_->prepare(window, inputs, constants);
  }

  std::vector<std::optional<Outputs>> run_together(std::span<const Evidence* const> windows, int& loads) override {
    return inner_->run_together(windows, loads);
  }

 protected:
  std::shared_ptr<Executor> inner_;
};

}  // namespace nodediff
