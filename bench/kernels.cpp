// The hot kernels. bench/speed sets them against the best dgemm and against copying memory.

#include <benchmark/benchmark.h>

#include <cstring>

#include "engine/ir/elements.h"
#include "engine/judge/compare.h"
#include "engine/support/parallel.h"
#include "engine/support/random.h"
#include "executors/cpu/cpu.h"
#include "nodediff/builder.h"

namespace nodediff {
namespace {

Tensor noise(const Shape& shape, double factor = 1) {
  std::vector<double> values(element_count(shape));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = factor * (uniform(1, i) - 0.5);
  return Tensor::of_reals(DType::Float32, shape, values);
}

void evaluate(benchmark::State& state, const Operator& op, const std::vector<Shape>& shapes, double flops_per_output,
              bool budgets) {
  GraphBuilder builder;
  std::vector<std::string> names;
  Values inputs;
  for (const Shape& shape : shapes) {
    names.push_back(builder.input("x" + std::to_string(names.size()), DType::Float32, shape));
    inputs.emplace_back(noise(shape));
  }
  builder.node(op, names);
  const auto graph = builder.build();
  double outputs = 0;
  while (state.KeepRunning())
    outputs += static_cast<double>(
        cpu::oracle().evaluate(graph->nodes[0], inputs, {.values_only = !budgets})->values[0].tensor().size());
  state.counters["flops"] = benchmark::Counter(outputs * flops_per_output, benchmark::Counter::kIsRate);
}

/// Channels in and out, kernel size, stride and input size: one convolution from each stage and kind of ResNet-50.
void convolution(benchmark::State& state) {
  const std::int64_t size = state.range(2);
  const Operator op{
      "Conv",
      {{"pads", std::vector<std::int64_t>(4, size / 2)}, {"strides", std::vector<std::int64_t>(2, state.range(3))}}};
  evaluate(state, op,
           {{1, state.range(0), state.range(4), state.range(4)}, {state.range(1), state.range(0), size, size}},
           2.0 * static_cast<double>(state.range(0) * size * size), state.range(5) != 0);
}

void resnet_shapes(benchmark::Benchmark* benchmark) {
  for (const std::int64_t budgets : {0, 1}) {
    benchmark->Args({3, 64, 7, 2, 224, budgets});
    for (std::int64_t width = 64, side = 56; width <= 512; width *= 2, side /= 2) {
      benchmark->Args({4 * width, width, 1, 1, side, budgets})
          ->Args({width, width, 3, 1, side, budgets})
          ->Args({width, 4 * width, 1, 1, side, budgets});
    }
  }
}

void matmul(benchmark::State& state) {
  evaluate(state, {"MatMul"}, {{state.range(0), state.range(1)}, {state.range(1), state.range(2)}},
           2.0 * static_cast<double>(state.range(1)), false);
}

void softmax(benchmark::State& state) { evaluate(state, {"Softmax"}, {{12, 128, 128}}, 1, true); }

void add(benchmark::State& state) { evaluate(state, {"Add"}, {{256, 56, 56}, {256, 56, 56}}, 1, true); }

constexpr std::int64_t kLarge = 1 << 24;

/// Both count the bytes of two tensors. The judged one differs in its last digits everywhere.
void judge_clean(benchmark::State& state) {
  const Judge judge(noise({kLarge}), {{.relative = 1}});
  const Tensor actual = noise({kLarge}, 1 + 1e-7);
  while (state.KeepRunning()) {
    if (!judge.compare(actual).passed()) state.SkipWithError("the tensor is not clean");
  }
  state.SetBytesProcessed(state.iterations() * 2 * kLarge * 4);
}

void copy_memory(benchmark::State& state) {
  const Tensor from = noise({kLarge});
  const Tensor to = Tensor::zeros(DType::Float32, {kLarge});
  while (state.KeepRunning()) {
    parallel_for(4 * kLarge, 4 * kLarge / thread_count(), [&](std::int64_t begin, std::int64_t end) {
      std::memcpy(to.bytes() + begin, from.bytes() + begin, end - begin);
    });
  }
  state.SetBytesProcessed(state.iterations() * 2 * kLarge * 4);
}

BENCHMARK(convolution)->Apply(resnet_shapes)->UseRealTime();
BENCHMARK(matmul)->Args({128, 384, 1536})->Args({1024, 1024, 1024})->UseRealTime();
BENCHMARK(softmax)->UseRealTime();
BENCHMARK(add)->UseRealTime();
BENCHMARK(judge_clean)->UseRealTime();
BENCHMARK(copy_memory)->UseRealTime();

}  // namespace
}  // namespace nodediff

int main(int count, char** arguments) {
  benchmark::Initialize(&count, arguments);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
