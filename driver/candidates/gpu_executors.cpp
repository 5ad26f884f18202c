#include "driver/candidates/gpu_executors.h"

#include <filesystem>
#include <set>

#include "driver/candidates/registry.h"
#include "driver/isolation/supervisor.h"
#include "engine/platform/files.h"
#include "engine/platform/system.h"
#include "engine/support/text.h"
#include "executors/cuda/module.h"

namespace nodediff {
namespace {

/// Where NVIDIA's libraries lie when the loader does not know of them, as patterns.
std::vector<std::string> nvidia_folders() {
  std::vector<std::string> folders = split(environment_variable("NODEDIFF_CUDA_PATH"), ':');
  // Beside the Python package, if that is where this library is.
  folders.push_back(library_folder() + "/../../nvidia/*/lib");
  std::vector<std::string> prefixes{environment_variable("VIRTUAL_ENV"), environment_variable("CONDA_PREFIX")};
  if (!environment_variable("HOME").empty()) prefixes.push_back(environment_variable("HOME") + "/.local");
  for (const std::string& folder : split(environment_variable("PATH"), ':')) {
    if (folder.starts_with('/') && folder.ends_with("/bin")) prefixes.push_back(folder + "/..");
  }
  prefixes.insert(prefixes.end(), {environment_variable("CUDA_HOME"), "/usr/local/cuda"});
  for (const std::string& prefix : prefixes) {
    if (prefix.empty()) continue;
    folders.insert(folders.end(),
                   {prefix + "/lib*/python3*/*-packages/nvidia/*/lib", prefix + "/lib64", prefix + "/lib"});
  }
  return folders;
}

bool load_nvidia_library(const std::string& name) {
  for (const std::string& folder : nvidia_folders()) {
    if (folder.empty()) continue;
    for (const std::string& path : paths_matching(text("{}/{}", folder, name))) {
      if (load_library(path, Binding::Now)) return true;
    }
  }
  return false;
}

/// A module is never unloaded: tensors that it made may outlive its executors.
void* load_module(const std::string& name) {
  const std::string path = text("{}/libnodediff-{}.so", library_folder(), name);
  if (!std::filesystem::exists(path)) {
    unsupported("this build has no module {}{}", path,
                name == "cuda-host" ? "; build the target 'program'"
                : name == "cuda"    ? "; it is built where the CUDA toolkit is installed"
                                    : "; it is built where the CUDA toolkit and cuDNN 9 are installed");
  }
  for (std::set<std::string> tried;;) {
    const Result<void*> module = load_library(path, Binding::Now);
    if (module) return *module;
    // The loader names the missing library only at the start of its message. Once that is loaded from anywhere, the
    // loader uses it.
    const std::string& message = module.failure().message;
    const std::string missing = message.substr(0, message.find(':'));
    if (!missing.starts_with("libcu")) unsupported("cannot load the module: {}", message);
    if (!tried.insert(missing).second || !load_nvidia_library(missing)) {
      unsupported("{} was not found; install it, with pip for one, or name its folder in NODEDIFF_CUDA_PATH", missing);
    }
  }
}

template <class Function>
Function& entry_point(const std::string& module, const char* name) {
  void* address = find_symbol(load_module(module), name);
  if (address == nullptr) unsupported("the module {} has no {}", module, name);
  return *reinterpret_cast<Function*>(address);
}

int small_number(const Spec& spec, const std::string& key) {
  const long long number = parse_integer(spec.get(key, "0"), text("{} of {}", key, spec.name));
  require(number >= 0 && number < 1'000'000, "{} of {} must be from 0 to 999999, not {}", key, spec.name, number);
  return static_cast<int>(number);
}

std::unique_ptr<Executor> make(const Spec& spec, const std::vector<std::string>& keys, const char* entry) {
  spec.require_keys(keys);
  cuda::Options options{.device = small_number(spec, "device"),
                        .tensor_cores = spec.choice("math", {"strict", "tf32"}) == "tf32",
                        .every_engine = spec.get("engine") == "all",
                        .channels_last = spec.choice("layout", {"nchw", "nhwc"}) == "nhwc",
                        .on_fault = leave_faulted_process};
  if (spec.keys.contains("engine") && !options.every_engine) options.engine = small_number(spec, "engine");
  std::unique_ptr<Executor> executor;
  entry_point<cuda::MakeExecutor>(spec.name, entry)(options, executor);
  return executor;
}

const ExecutorEntries kEntries{
    {"cuda", "CUDA kernels and cuBLAS",
     [](const Spec& spec) { return make(spec, {"device", "math"}, "nodediff_make_cuda"); }},
    {"cudnn", "cuDNN, with cuda's kernels for the rest",
     [](const Spec& spec) { return make(spec, {"device", "math", "engine", "layout"}, "nodediff_make_cudnn"); }},
    {"cuda-host", "cuda's kernels compiled for the CPU",
     [](const Spec& spec) { return make(spec, {"math"}, "nodediff_make_cuda_host"); }},
};

}  // namespace

bool uses_gpu(const Spec& spec) {
  const std::set<std::string> names{"cuda", "cudnn", "tensorrt", "CUDAExecutionProvider", "TensorrtExecutionProvider"};
  return names.contains(spec.name == "ort" ? spec.get("provider") : spec.name);
}

std::vector<std::string> gpu_operators(std::string_view executor) {
  require(executor == "cuda" || executor == "cudnn" || executor == "cuda-host", "'{}' is not a GPU executor", executor);
  std::vector<std::string> names;
  entry_point<cuda::ListOperators>("cuda-host", "nodediff_list_cuda_operators")(names);
  return names;
}

std::unique_ptr<Multiplier> make_multiplier(const std::string& device) {
  const char* entry = device == "cuda" ? "nodediff_make_cuda_multiplier" : "nodediff_make_cuda_host_multiplier";
  std::unique_ptr<Multiplier> multiplier;
  entry_point<cuda::MakeMultiplier>(device, entry)({.on_fault = leave_faulted_process}, multiplier);
  return multiplier;
}

std::unique_ptr<Multiplier> find_gpu_multiplier() try {
  return load_library("libcuda.so.1", Binding::Lazy) ? make_multiplier("cuda") : nullptr;
} catch (const Unsupported&) {
  return nullptr;
}

}  // namespace nodediff
