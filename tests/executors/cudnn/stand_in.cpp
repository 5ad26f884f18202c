// Preloaded, this lets the `cudnn` executor run without a GPU. The real cuDNN still validates every descriptor, and
// proposes engines and builds plans for a GPU that is only described to it. Just the calls that would compute are
// replaced, by plain loops that do what cuDNN's reference says of the descriptors they are given.
//
//   CUDNN_STAND_IN_CARD=NAME   a card of kCards; the first by default
//   CUDNN_STAND_IN_WRONG=1,28  these engines convolve a tenth too large; "fused" stands for any of a fused graph
//   CUDNN_STAND_IN_REFUSES=1   every plan is refused when it is run
//   CUDNN_STAND_IN_IDLE=1      a plan computes nothing, and prints its engine and its number of operations

#include "tests/executors/cudnn/stand_in.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <mutex>

#include "engine/support/text.h"
#include "executors/cuda/backend.h"
#include "executors/cudnn/descriptor.h"

std::unique_ptr<nodediff::cuda::Backend> nodediff::cuda::make_gpu_backend(int /*device*/) {
  return make_host_backend();
}

namespace nodediff::cudnn {
namespace {

struct Card {
  const char* name;
  int version;
  int processors;
  int blocks_per_processor;
  int threads_per_processor;
  int shared_kib;
  int cache_mib;
  int memory_gib;
};

constexpr std::array kCards{Card{"H100", 900, 132, 32, 2048, 227, 50, 80}, Card{"T4", 750, 40, 16, 1024, 64, 4, 16},
                            Card{"A100", 800, 108, 32, 2048, 163, 40, 80},
                            Card{"B200", 1000, 148, 32, 2048, 227, 126, 180},
                            Card{"RTX5090", 1200, 170, 24, 1536, 99, 96, 32}};

std::string setting(const char* name, const char* fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

/// In the form that CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION takes.
std::string described_card() {
  const std::string name = setting("CUDNN_STAND_IN_CARD", kCards[0].name);
  const Card& card = kCards.at(std::ranges::find(kCards, name, &Card::name) - kCards.begin());
  return text(R"({{"deviceName": "{}", "deviceVer": {}, "multiProcessorCount": {}, "maxCtasPerSM": {},
    "maxThreadsPerSM": {}, "maxSharedMemoryPerBlockOptin": {}, "l2CacheSize": {}, "totalGlobalMem": {},
    "reservedSharedMemoryPerBlock": {}, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0,
    "warpSize": 32, "maxThreadsPerBlock": 1024, "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
    "supportCoopLaunch": 1, "maxSharedMemoryPerBlock": 49152, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
    "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535]}})",
              name, card.version, card.processors, card.blocks_per_processor, card.threads_per_processor,
              card.shared_kib << 10, card.cache_mib << 20, std::int64_t{card.memory_gib} << 30,
              card.version < 800 ? 0 : 1024);
}

std::mutex mutex;
std::map<void*, std::shared_ptr<Record>> records;
/// The engine configurations of a graph come from cuDNN, so a plan is taken to be for this thread's latest graph.
thread_local std::shared_ptr<Record> latest_graph;

template <class Function>
Function* real(Function* /*stand_in*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

cudnnStatus_t set(void* descriptor, Attribute name, cudnnBackendAttributeType_t type, std::int64_t count,
                  const void* values) {
  return real(cudnnBackendSetAttribute, "cudnnBackendSetAttribute")(descriptor, name, type, count, values);
}

cudnnStatus_t set_device(void* descriptor, Attribute name) {
  static const cudnnBackendDescriptor_t device = [] {
    cudnnBackendDescriptor_t made = nullptr;
    check(cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made), "device");
    const std::string card = described_card();
    check(set(made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(card), card.data()),
          "device");
    check(cudnnBackendFinalize(made), "device");
    return made;
  }();
  return set(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device);
}

std::int64_t engine_of(cudnnBackendDescriptor_t config) {
  const Descriptor engine = empty_descriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t to_fill = engine.get();
  std::int64_t count = 0;
  std::int64_t index = 0;
  check(
      cudnnBackendGetAttribute(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &to_fill),
      "engine");
  check(cudnnBackendGetAttribute(to_fill, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &count, &index),
        "engine");
  return index;
}

void remember(void* descriptor, Attribute name, cudnnBackendAttributeType_t type, std::int64_t count,
              const void* values) {
  const auto* handles = static_cast<void* const*>(values);
  const bool is_plan = name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG;
  const std::int64_t engine = is_plan ? engine_of(handles[0]) : 0;
  const std::scoped_lock lock(mutex);
  Record& record = *records.at(descriptor);
  const auto* wide = static_cast<const std::int64_t*>(values);
  if (is_plan) {
    record = *latest_graph;
    record.numbers[CUDNN_ATTR_ENGINE_GLOBAL_INDEX] = {engine};
  } else if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    for (void* part : std::span(handles, count)) record.parts[name].push_back(records.at(part));
    if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS) latest_graph = records.at(descriptor);
  } else if (type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR) {
    record.numbers[name].assign(wide, wide + count);
  } else if (type == CUDNN_TYPE_FLOAT) {
    record.numbers[name] = {static_cast<std::int64_t>(*static_cast<const float*>(values))};
  } else {
    record.numbers[name] = {type == CUDNN_TYPE_BOOLEAN ? *static_cast<const bool*>(values)
                                                       : *static_cast<const int*>(values)};
  }
}

}  // namespace

extern "C" {

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = nullptr;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t /*handle*/, cudaStream_t /*stream*/) { return CUDNN_STATUS_SUCCESS; }

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* descriptor) {
  const cudnnStatus_t status = real(cudnnBackendCreateDescriptor, __func__)(type, descriptor);
  const std::scoped_lock lock(mutex);
  records[*descriptor] = std::make_shared<Record>(type);
  return status;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Attribute name,
                                       cudnnBackendAttributeType_t type, std::int64_t count, const void* values) {
  // The described device takes the place of the handle.
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) return set_device(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  if (name == CUDNN_ATTR_ENGINEHEUR_MODE) check(set_device(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP), "heuristics");
  if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX) check(set_device(descriptor, CUDNN_ATTR_ENGINE_DEVICEPROP), "engine");
  remember(descriptor, name, type, count, values);
  return set(descriptor, name, type, count, values);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t /*handle*/, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  const std::scoped_lock lock(mutex);
  if (!setting("CUDNN_STAND_IN_REFUSES").empty()) return CUDNN_STATUS_NOT_SUPPORTED;
  const Record& graph = *records.at(plan);
  const std::string engine = std::to_string(graph.number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  const std::size_t operations = graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).size();
  if (!setting("CUDNN_STAND_IN_IDLE").empty()) {
    // The address tells one plan from another.
    std::fprintf(stderr, "plan %p engine %s operations %zu\n", plan, engine.c_str(), operations);
    return CUDNN_STATUS_SUCCESS;
  }
  // On an H100 this engine takes a beta and ignores it.
  const bool overwrites = operations == 1 && engine == "71";
  const bool wrong =
      std::ranges::count(split(setting("CUDNN_STAND_IN_WRONG"), ','), operations > 1 ? "fused" : engine) > 0;
  execute_graph(graph, *records.at(pack), wrong ? 1.1 : 1, overwrites ? 0 : 1);
  return CUDNN_STATUS_SUCCESS;
}

}  // extern "C"
}  // namespace nodediff::cudnn
