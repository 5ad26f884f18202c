// The executors that are Python packages.

#include "driver/candidates/registry.h"
#include "executors/python/python.h"

namespace nodediff {
namespace {

/// Each of the adapter's keys, with the values that it takes; any, if none is listed.
using Keys = std::map<std::string, std::vector<std::string>>;

ExecutorEntry runtime(std::string name, std::string summary, const Keys& keys) {
  const auto start = [keys](const Spec& spec, double timeout) {
    std::vector<std::string> known{"python", "via"};
    std::map<std::string, std::string> options;
    for (const auto& [key, values] : keys) {
      known.push_back(key);
      if (spec.keys.contains(key)) options[key] = values.empty() ? spec.get(key) : spec.choice(key, values);
    }
    spec.require_keys(known);
    return python::start_adapter(spec, options, timeout);
  };
  return {.name = std::move(name), .summary = std::move(summary), .start = start};
}

const ExecutorEntries kEntries{
    runtime("mnn", "MNN", {{"precision", {"normal", "high", "low"}}}),
    runtime("opencv", "OpenCV's dnn module", {{"winograd", {"1", "0"}}}),
    runtime("openvino", "OpenVINO", {{"device", {}}, {"precision", {"f32", "bf16", "f16"}}}),
    runtime("tensorrt", "TensorRT", {{"device", {}}, {"tf32", {"1", "0"}}}),
    runtime("tinygrad", "tinygrad", {{"device", {}}, {"jit", {"0", "1"}}}),
    runtime("tract", "tract", {}),
    runtime("tvm", "Apache TVM", {{"target", {}}, {"pipeline", {}}}),
};

}  // namespace
}  // namespace nodediff
