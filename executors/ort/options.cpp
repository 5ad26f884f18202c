#include "executors/ort/options.h"

#include <algorithm>
#include <filesystem>
#include <thread>

#include "engine/platform/files.h"
#include "engine/platform/system.h"
#include "engine/support/text.h"
#include "executors/process/trouble.h"

namespace nodediff::ort {
namespace {

constexpr std::string_view kProviderKey = "provider.";
constexpr int kMostThreads = 1024;

std::string short_name(std::string provider) {
  std::ranges::transform(provider, provider.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return provider.substr(0, provider.rfind("executionprovider"));
}

/// The names of those that ONNX Runtime can be built with, for telling a slip from a provider that a build lacks.
constexpr std::string_view kPublishedProviders =
    "acl armnn azure cann coreml cpu cuda dml dnnl migraphx nnapi nvtensorrtrtx openvino qnn rknpu rocm snpe "
    "tensorrt vitisai vsinpu webgpu xnnpack";

/// From the short name to the full one.
std::map<std::string, std::string> providers_of(const Library& library) {
  char** names = nullptr;
  int count = 0;
  library.check(library.api->GetAvailableProviders(&names, &count));
  std::map<std::string, std::string> providers;
  for (const char* name : std::span(names, count)) providers[short_name(name)] = name;
  library.check(library.api->ReleaseAvailableProviders(names, count));
  return providers;
}

/// What the general way to add a provider calls it. Only later versions also take the full name.
std::string general_name(const Library& library, const std::string& provider) {
  for (const char* name : {"AZURE", "OpenVINO", "QNN", "SNPE", "VitisAI", "WebGPU", "XNNPACK"}) {
    if (short_name(name) == provider) return name;
  }
  return providers_of(library).at(provider);
}

void add_provider(const Library& library, const Options& options, OrtSessionOptions* session) {
  const OrtApi& api = *library.api;
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : options.provider_keys) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  const auto add_own = [&](auto release, auto create, auto update, auto append) {
    const auto own = library.make(release, create);
    if (OrtStatus* status = keys.empty() ? nullptr : update(own.get(), keys.data(), values.data(), keys.size())) {
      const Handle<OrtStatus> owner(status, api.ReleaseStatus);
      const std::string message = api.GetErrorMessage(status);
      // Reading `device_id` already asks the driver.
      if (cause_of_failure(message) == FailureCause::Machine) throw CallError(api.GetErrorCode(status), message);
      fail("executor 'ort': the provider {} rejects its options: {}", options.provider, message);
    }
    library.check(append(session, own.get()));
  };
  if (options.provider == "cuda") {
    add_own(api.ReleaseCUDAProviderOptions, api.CreateCUDAProviderOptions, api.UpdateCUDAProviderOptions,
            api.SessionOptionsAppendExecutionProvider_CUDA_V2);
  } else if (options.provider == "tensorrt") {
    add_own(api.ReleaseTensorRTProviderOptions, api.CreateTensorRTProviderOptions, api.UpdateTensorRTProviderOptions,
            api.SessionOptionsAppendExecutionProvider_TensorRT_V2);
  } else if (options.provider == "rocm") {
    add_own(api.ReleaseROCMProviderOptions, api.CreateROCMProviderOptions, api.UpdateROCMProviderOptions,
            api.SessionOptionsAppendExecutionProvider_ROCM);
  } else if (options.provider == "dnnl") {
    add_own(api.ReleaseDnnlProviderOptions, api.CreateDnnlProviderOptions, api.UpdateDnnlProviderOptions,
            api.SessionOptionsAppendExecutionProvider_Dnnl);
  } else {
    library.check(api.SessionOptionsAppendExecutionProvider(session, general_name(library, options.provider).c_str(),
                                                            keys.data(), values.data(), keys.size()));
  }
}

/// Whether the text is a string in the binary, or in one of the providers' libraries beside it.
bool is_named_in(const std::filesystem::path& binary, const std::string& key) {
  const auto holds = [&](const std::filesystem::path& file) {
    return MappedFile(file).contents().find({key.c_str(), key.size() + 1}) != std::string_view::npos;
  };
  return holds(binary) ||
         std::ranges::any_of(std::filesystem::directory_iterator(binary.parent_path()), [&](auto& entry) {
           return entry.path().filename().string().starts_with("libonnxruntime_providers_") && holds(entry.path());
         });
}

}  // namespace

Options::Options(const Spec& spec)
    : level(spec.choice("opt", {"all", "none", "basic", "extended"})),
      provider(short_name(spec.get("provider", "cpu"))) {
  spec.require_keys({"lib", "python", "opt", "provider", "threads", "via"}, true);
  // A provider that is newer than the list goes by its full name.
  const std::vector<std::string> published = split(kPublishedProviders, ' ');
  require(std::ranges::count(published, provider) > 0 || spec.get("provider").ends_with("ExecutionProvider"),
          "executor 'ort': there is no provider '{}'{}", provider, suggestion(provider, published));
  const std::string cores = std::to_string(std::max(1U, std::thread::hardware_concurrency()));
  const long long count = parse_integer(spec.get("threads", cores), "threads of ort");
  require(count >= 1 && count <= kMostThreads, "threads of ort must be from 1 to {}, not {}", kMostThreads, count);
  threads = static_cast<int>(count);
  for (const auto& [key, value] : spec.keys) {
    if (key.starts_with(kProviderKey)) {
      require(provider != "cpu", "executor 'ort': the provider cpu has no options, so '{}' means nothing", key);
      provider_keys[key.substr(kProviderKey.size())] = value;
    } else if (key.find('.') != std::string::npos) {
      session_keys[key] = value;
    }
  }
}

void Options::require_known_to(const std::string& binary) const {
  // A compiler may break a string up, so the list in the header that this was built with counts too.
  const std::vector<std::string> listed = split(NODEDIFF_ORT_SESSION_KEYS, ',');
  for (const auto& [key, value] : session_keys) {
    require(std::ranges::count(listed, key) > 0 || key.starts_with(text("ep.{}", provider)) || is_named_in(binary, key),
            "executor 'ort': ONNX Runtime has no session option '{}'{}", key, suggestion(key, listed));
  }
  // These two check for themselves.
  if (provider == "cuda" || provider == "tensorrt") return;
  for (const auto& [key, value] : provider_keys)
    require(is_named_in(binary, key), "executor 'ort': the provider {} has no option '{}'", provider, key);
}

void Options::require_provider(const Library& library) const {
  std::vector<std::string> names;
  for (const auto& [name, full] : providers_of(library)) names.push_back(name);
  if (std::ranges::count(names, provider) > 0) return;
  unsupported("this ONNX Runtime {} has no provider {}, only {}; name another with python=PATH or lib=PATH",
              library.version, provider, join(names, ", "));
}

Handle<OrtSessionOptions> Options::for_session(const Library& library, Use use) const {
  const OrtApi& api = *library.api;
  auto session = library.make(api.ReleaseSessionOptions, api.CreateSessionOptions);
  library.check(api.SetSessionGraphOptimizationLevel(session.get(), level == "none"       ? ORT_DISABLE_ALL
                                                                    : level == "basic"    ? ORT_ENABLE_BASIC
                                                                    : level == "extended" ? ORT_ENABLE_EXTENDED
                                                                                          : ORT_ENABLE_ALL));
  std::map<std::string, std::string> entries = session_keys;
  if (use.deployed) {
    library.check(api.SetIntraOpNumThreads(session.get(), threads));
    entries.emplace("session.intra_op.allow_spinning", "0");
  } else {
    library.check(api.DisablePerSessionThreads(session.get()));
    // The session runs once, so an arena and a memory plan would only hold on to memory.
    library.check(api.DisableCpuMemArena(session.get()));
    library.check(api.DisableMemPattern(session.get()));
    entries.emplace("session.use_env_allocators", "1");
  }
  if (provider != "cpu" && use.alone) {
    // A node's own verdict is about the provider. Among others it runs wherever it would in use.
    entries["session.disable_cpu_ep_fallback"] = "1";
    entries.emplace("optimization.disable_specified_optimizers", "ConstantFolding");
  }
  for (const auto& [key, value] : entries)
    library.check(api.AddSessionConfigEntry(session.get(), key.c_str(), value.c_str()));
  if (provider != "cpu") add_provider(library, *this, session.get());
  return session;
}

std::map<std::string, std::string> Options::for_adapter() const {
  std::map<std::string, std::string> keys = session_keys;
  keys.insert({{"opt", level}, {"provider", provider}, {"threads", std::to_string(threads)}});
  for (const auto& [key, value] : provider_keys) keys[text("{}{}", kProviderKey, key)] = value;
  return keys;
}

bool Options::uses_tf32() const {
  if (environment_variable("NVIDIA_TF32_OVERRIDE") == "0") return false;
  if (provider != "cuda") return provider.find("tensorrt") != std::string::npos;
  const auto key = provider_keys.find("use_tf32");
  return key == provider_keys.end() || (key->second != "0" && key->second != "false" && key->second != "False");
}

}  // namespace nodediff::ort
