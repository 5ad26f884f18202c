// Usage: nodediff-gpu-bandwidth [EXECUTOR [ELEMENTS]]
// Prints the comparison kernel's memory traffic as a share of a device-to-device copy's. Exits with 1 below 80%, and
// with 3 where the executor cannot run.

#include <chrono>
#include <cstdio>

#include "driver/registry.h"
#include "engine/support/parallel.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "executors/cuda/executor.h"

namespace nodediff::cuda {
namespace {

/// The best of several, by the host's clock, so that launching and fetching the summary count.
double seconds_for(const std::function<void()>& work) {
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int repeat = 0; repeat < 10; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

Tensor generate(Index count, double (*element)(Index)) {
  Tensor tensor(DType::Float32, {count});
  float* values = tensor.span<float>().data();
  parallel_for(count, 1 << 16, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) values[i] = static_cast<float>(element(i));
  });
  return tensor;
}

int measure(const Spec& spec, Index count) {
  const std::unique_ptr<Executor> executor = make_executor(spec);
  const auto* on_device = dynamic_cast<DeviceExecutor*>(executor.get());
  require(on_device != nullptr && count > 0, "usage: nodediff-gpu-bandwidth [cuda|cuda-host [ELEMENTS]]");
  const Runtime& runtime = *on_device->runtime();

  // As from a healthy kernel: most elements differ by a few units in the last place.
  const Tensor actual = runtime.upload(generate(count, [](Index i) { return uniform(1, i) + 4e-7 * uniform(2, i); }));
  const Target target{generate(count, [](Index i) { return uniform(1, i); }),
                      generate(count, [](Index) { return 2e-6; })};
  const double comparing =
      seconds_for([&] { require(runtime.screen(actual, target).suspect_count == 0, "false suspects"); });
  const Tensor copy = runtime.allocate(DType::Float32, {count});
  const double copying = seconds_for([&] {
    runtime.backend().copy(copy.bytes(), actual.bytes(), actual.byte_size());
    runtime.backend().synchronize();
  });

  const double gigabytes = static_cast<double>(actual.byte_size()) / 1e9;
  const double comparison_rate = 3 * gigabytes / comparing;
  const double copy_rate = 2 * gigabytes / copying;
  std::printf("%.0f%% of a copy (%.0f of %.0f GB/s)\n", 100 * comparison_rate / copy_rate, comparison_rate, copy_rate);
  return comparison_rate >= 0.8 * copy_rate ? 0 : 1;
}

}  // namespace
}  // namespace nodediff::cuda

int main(int count, char** arguments) {
  using namespace nodediff;
  try {
    return cuda::measure(Spec::parse(count > 1 ? arguments[1] : "cuda"),
                         count > 2 ? parse_integer(arguments[2], "ELEMENTS") : 1 << 28);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return dynamic_cast<const Unsupported*>(&error) != nullptr ? 3 : 2;
  }
}
