#include "driver/candidates/shortage_guard.h"

#include "engine/support/errors.h"
#include "engine/support/shortage.h"
#include "engine/trial/packer.h"

namespace nodediff {
namespace {

template <class Work>
auto guarded(const Work& work) {
  const std::uint64_t before = shortages();
  try {
    auto result = work();
    if (result || shortages() == before) return result;
  } catch (const std::exception&) {
    if (shortages() == before) throw;
  }
  throw OutOfMemory("the machine ran out of memory while a candidate ran; use smaller inputs, or raise its limits");
}

class GuardedPlan final : public Plan {
 public:
  explicit GuardedPlan(std::unique_ptr<Plan> inner) : inner_(std::move(inner)) {}

  Result<Outputs> run(std::span<const Value> inputs) override {
    return guarded([&] { return inner_->run(inputs); });
  }

 private:
  std::unique_ptr<Plan> inner_;
};

class GuardedExecutor final : public Executor, public Packer {
 public:
  explicit GuardedExecutor(std::unique_ptr<Executor> inner) : inner_(std::move(inner)) {}

  ExecutorTraits traits() const override { return inner_->traits(); }

  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    Result<std::unique_ptr<Plan>> plan = guarded([&] { return inner_->prepare(window, inputs, constants); });
    if (!plan) return plan;
    return std::unique_ptr<Plan>(std::make_unique<GuardedPlan>(std::move(*plan)));
  }

  std::vector<std::optional<Outputs>> run_together(std::span<const Evidence* const> windows, int& loads) override {
    auto* packer = dynamic_cast<Packer*>(inner_.get());
    return packer != nullptr ? packer->run_together(windows, loads) : std::vector<std::optional<Outputs>>();
  }

 private:
  std::unique_ptr<Executor> inner_;
};

}  // namespace

std::unique_ptr<Executor> guard_against_shortage(std::unique_ptr<Executor> executor) {
  return std::make_unique<GuardedExecutor>(std::move(executor));
}

}  // namespace nodediff
