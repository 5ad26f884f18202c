#include "driver/candidates/troubled.h"

#include "driver/candidates/wrapper.h"
#include "engine/evaluate/settings.h"
#include "executors/process/trouble.h"

namespace nodediff {
namespace {

template <class Work>
auto reporting(const OnTrouble& on_trouble, const Work& work) -> decltype(work()) try {
  return work();
} catch (const ExecutorTrouble& trouble) {
  on_trouble(trouble.what());
  return Failure{Failure::Kind::Unsupported, kStoppedReason};
}

class ReportingPlan final : public Plan {
 public:
  ReportingPlan(std::unique_ptr<Plan> inner, const OnTrouble& on_trouble)
      : inner_(std::move(inner)), on_trouble_(on_trouble) {}

  Result<Outputs> run(std::span<const Value> inputs) override {
    return reporting(on_trouble_, [&] { return inner_->run(inputs); });
  }

 private:
  std::unique_ptr<Plan> inner_;
  const OnTrouble& on_trouble_;
};

class ReportingExecutor final : public ExecutorWrapper {
 public:
  ReportingExecutor(std::shared_ptr<Executor> inner, OnTrouble on_trouble)
      : ExecutorWrapper(std::move(inner)), on_trouble_(std::move(on_trouble)) {}

  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    auto plan = reporting(on_trouble_, [&] { return inner_->prepare(window, inputs, constants); });
    if (!plan) return plan;
    return std::unique_ptr<Plan>(std::make_unique<ReportingPlan>(std::move(*plan), on_trouble_));
  }

 private:
  OnTrouble on_trouble_;
};

}  // namespace

std::shared_ptr<Executor> reporting_trouble(std::shared_ptr<Executor> executor, OnTrouble on_trouble) {
  return std::make_shared<ReportingExecutor>(std::move(executor), std::move(on_trouble));
}

}  // namespace nodediff
