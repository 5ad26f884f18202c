// Runs a full check and prints, as JSON, the work that no implementation could avoid: the time spent inside ONNX
// Runtime, and the reference's multiplications and additions.

#include <atomic>
#include <chrono>
#include <cstdio>

#include "driver/candidates/registry.h"
#include "driver/inputs/inputs.h"
#include "engine/check/sample.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "executors/cpu/cpu.h"
#include "importers/onnx/import.h"

namespace nodediff {
namespace {

template <class Work>
auto timed(std::atomic<double>& seconds, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  auto result = work();
  seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

class TimedPlan final : public Plan {
 public:
  TimedPlan(std::unique_ptr<Plan> inner, std::atomic<double>& seconds) : inner_(std::move(inner)), seconds_(seconds) {}
  Result<Outputs> run(std::span<const Value> inputs) override {
    return timed(seconds_, [&] { return inner_->run(inputs); });
  }

 private:
  std::unique_ptr<Plan> inner_;
  std::atomic<double>& seconds_;
};

class TimedExecutor final : public Executor {
 public:
  explicit TimedExecutor(std::atomic<double>& seconds)
      : seconds_(seconds), inner_(timed(seconds, [] { return make_executor({"ort"}); })) {}
  ExecutorTraits traits() const override { return inner_->traits(); }
  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    auto plan = timed(seconds_, [&] { return inner_->prepare(window, inputs, constants); });
    if (!plan) return plan;
    return std::unique_ptr<Plan>(std::make_unique<TimedPlan>(std::move(*plan), seconds_));
  }

 private:
  std::atomic<double>& seconds_;
  std::unique_ptr<Executor> inner_;
};

class CountingOracle final : public Oracle {
 public:
  Result<Expected> evaluate(const Node& node, std::span<const Value> inputs, const Rounding& rounding) const override {
    auto expected = cpu::oracle().evaluate(node, inputs, rounding);
    ++(rounding.shadow ? shadow_nodes : reference_nodes);
    if (expected && expected->budgets[0].terms) {
      (rounding.shadow ? shadow_flops : reference_flops) +=
          2 * expected->budgets[0].count * expected->values[0].tensor().size();
    }
    return expected;
  }

  mutable std::atomic<std::int64_t> reference_nodes = 0;
  mutable std::atomic<std::int64_t> shadow_nodes = 0;
  mutable std::atomic<std::int64_t> reference_flops = 0;
  mutable std::atomic<std::int64_t> shadow_flops = 0;
};

void measure(const std::string& model, std::size_t candidates, const std::vector<std::string>& shapes) {
  const auto graph = import_model(model);
  std::atomic<double> seconds = 0;
  TimedExecutor executor(seconds);
  const CountingOracle oracle;
  check_sample(*graph, InputSource(*graph, model, {.shapes = shapes}).sample(0).inputs, oracle,
               std::vector<Executor*>(candidates, &executor), {});
  std::puts(text(R"({{"threads": {}, "ort_seconds": {}, "reference_flops": {}, )"
                 R"("shadow_flops": {}, "reference_nodes": {}, "shadow_nodes": {}}})",
                 thread_count(), seconds.load(), oracle.reference_flops.load(), oracle.shadow_flops.load(),
                 oracle.reference_nodes.load(), oracle.shadow_nodes.load())
                .c_str());
}

}  // namespace
}  // namespace nodediff

int main(int count, char** arguments) {
  try {
    nodediff::require(count >= 3, "usage: nodediff-floor MODEL CANDIDATES [INPUT=SHAPE...]");
    nodediff::measure(arguments[1], nodediff::parse_integer(arguments[2], "CANDIDATES"),
                      {arguments + 3, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 2;
  }
}
