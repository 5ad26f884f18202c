#include "executors/cpu/cpu.h"

#include "engine/support/errors.h"
#include "executors/cpu/evaluate.h"

namespace nodediff::cpu {
namespace {

template <class Work>
auto guarded(const Work& work) -> Result<decltype(work())> {
  try {
    return work();
  } catch (const MachineTrouble&) {
    throw;
  } catch (const Unsupported& error) {
    return Failure{Failure::Kind::Unsupported, error.what()};
  } catch (const Error& error) {
    return Failure{Failure::Kind::Error, error.what()};
  }
}

class CpuOracle final : public Oracle {
 public:
  Result<Expected> evaluate(const Node& node, std::span<const Value> inputs, const Rounding& rounding) const override {
    return guarded([&] { return cpu::evaluate(node.op, inputs, node.outputs.size(), rounding, &node); });
  }
};

class CpuPlan final : public Plan {
 public:
  CpuPlan(const Window& window, std::span<const Value> constants)
      : window_(window), constants_(constants.begin(), constants.end()) {}

  Result<Outputs> run(std::span<const Value> inputs) override {
    return guarded([&] { return Outputs{evaluate(window_, inputs, constants_, {.values_only = true}), {}}; });
  }

 private:
  const Window& window_;
  Values constants_;
};

class CpuExecutor final : public Executor {
 public:
  ExecutorTraits traits() const override { return {.version = "float64", .fuses = false, .concurrency = 0}; }

  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> /*inputs*/,
                                        std::span<const Value> constants) override {
    return std::unique_ptr<Plan>(std::make_unique<CpuPlan>(window, constants));
  }
};

}  // namespace

const Oracle& oracle() {
  static const CpuOracle instance;
  return instance;
}

std::unique_ptr<Executor> make_executor() { return std::make_unique<CpuExecutor>(); }

}  // namespace nodediff::cpu
