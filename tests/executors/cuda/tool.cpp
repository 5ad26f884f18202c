// What the bundle measures and makes with, where there may be no Python. Exits with 3 where the executor cannot run.
//
//   bandwidth EXECUTOR ELEMENTS   the comparison kernel's memory traffic, as a share of a device-to-device copy's
//   time EXECUTOR MODEL           one run of a model, on generated inputs
//   weights LIST FILE             writes weights, for each line "COUNT MEAN DEVIATION TYPE" of the list, with ONNX's
//   type numbers

#include <chrono>
#include <cstdio>
#include <fstream>

#include "driver/candidates/registry.h"
#include "driver/inputs/inputs.h"
#include "engine/ir/elements.h"
#include "engine/support/parallel.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "executors/cuda/executor.h"
#include "importers/onnx/import.h"

namespace nodediff::cuda {
namespace {

/// The best of several, by the host's clock, so that launching and fetching the summary count.
double seconds_for(const std::function<void()>& work, int repeats = 10) {
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int repeat = 0; repeat < repeats; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

template <class Element>
Tensor generate(Index count, const Element& element) {
  Tensor tensor(DType::Float32, {count});
  float* values = tensor.span<float>().data();
  parallel_for(count, 1 << 16, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) values[i] = static_cast<float>(element(i));
  });
  return tensor;
}

void measure_bandwidth(const Spec& spec, Index count) {
  const std::unique_ptr<Executor> executor = make_executor(spec);
  const auto* on_device = dynamic_cast<DeviceExecutor*>(executor.get());
  require(on_device != nullptr && count > 0, "the bandwidth is of cuda or cuda-host, over some elements");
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
}

void time_model(const Spec& spec, const std::string& path) {
  const std::shared_ptr<const Graph> graph = import_model(path);
  const Values inputs = InputSource(*graph, path, {}).sample(0).inputs;
  const Window window = whole_window(*graph);
  Values constants;
  for (const ValueId constant : window.constants) constants.push_back(graph->edges[constant].constant);
  const std::unique_ptr<Executor> executor = make_executor(spec);
  const auto run = [&] {
    const Result<Outputs> outputs = execute(*executor, window, inputs, constants);
    if (!outputs) fail("{}", outputs.failure().message);
  };
  // The first run builds cuDNN's plans.
  std::printf("%.0f ms\n", 1000 * seconds_for(run, 3));
}

void write_weights(const std::string& list, const std::string& path) {
  std::ifstream lines(list);
  std::ofstream file(path, std::ios::binary);
  require(lines && file, "cannot read {} or write {}", list, path);
  Index count = 0;
  double mean = 0;
  double deviation = 0;
  int type = 0;
  for (std::uint64_t seed = 0; lines >> count >> mean >> deviation >> type; ++seed) {
    const auto draw = [&](Index i) { return mean + deviation * std::sqrt(12) * (uniform(seed, i) - 0.5); };
    const Tensor weights = convert(generate(count, draw), dtype_from_onnx(type));
    file.write(reinterpret_cast<const char*>(weights.bytes()), static_cast<std::streamsize>(weights.byte_size()));
  }
  require(lines.eof() && file.flush(), "cannot make {} from {}", path, list);
}

}  // namespace
}  // namespace nodediff::cuda

int main(int count, char** arguments) {
  using namespace nodediff;
  try {
    const std::string job = count == 4 ? arguments[1] : "";
    if (job == "bandwidth") {
      cuda::measure_bandwidth(Spec::parse(arguments[2]), parse_integer(arguments[3], "ELEMENTS"));
    } else if (job == "time") {
      cuda::time_model(Spec::parse(arguments[2]), arguments[3]);
    } else {
      require(job == "weights",
              "usage: nodediff-gpu-tool bandwidth EXECUTOR ELEMENTS | time EXECUTOR MODEL | weights LIST FILE");
      cuda::write_weights(arguments[2], arguments[3]);
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return dynamic_cast<const Unsupported*>(&error) != nullptr ? 3 : 2;
  }
}
