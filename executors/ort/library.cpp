#include "executors/ort/library.h"

#include <dlfcn.h>

#include <deque>
#include <filesystem>
#include <map>
#include <mutex>

#include "engine/platform/files.h"
#include "engine/support/memory.h"
#include "engine/support/text.h"

namespace nodediff::ort {
namespace {

/// The interface of ONNX Runtime 1.16, which every later version offers too.
constexpr std::uint32_t kApiVersion = 16;

/// A package's own copy, else the one that the build found, else the system's.
std::string default_path() {
  for (const std::string& path : {library_folder() + "/libonnxruntime.so.1", std::string(NODEDIFF_ORT_LIBRARY)}) {
    if (std::filesystem::exists(path)) return path;
  }
  return "libonnxruntime.so.1";
}

void discard_log(void*, OrtLoggingLevel, const char*, const char*, const char*, const char*) {}

/// For all sessions. ONNX Runtime's own would scatter the heap: see `allocate_aligned`.
void register_allocator(const Library& library) {
  struct Allocator : OrtAllocator {
    const OrtMemoryInfo* memory;
  };
  static auto& allocators = *std::make_unique<std::deque<Allocator>>().release();
  Allocator& allocator = allocators.emplace_back();
  allocator.memory = library.host_memory;
  allocator.version = kApiVersion;
  allocator.Alloc = [](OrtAllocator*, std::size_t bytes) {
    void* data = allocate_aligned(bytes);
    if (data == nullptr) throw std::bad_alloc();
    return data;
  };
  allocator.Free = [](OrtAllocator*, void* data) { free_aligned(data); };
  allocator.Info = [](const OrtAllocator* self) { return static_cast<const Allocator*>(self)->memory; };
  library.check(library.api->RegisterAllocator(library.environment, &allocator));
}

Library start(void* handle, const std::string& path) {
  auto* get_base = reinterpret_cast<const OrtApiBase* (*)()>(dlsym(handle, "OrtGetApiBase"));
  if (get_base == nullptr) unsupported("{} is not ONNX Runtime: it has no OrtGetApiBase", path);
  Library library{.api = get_base()->GetApi(kApiVersion), .version = get_base()->GetVersionString()};
  if (library.api == nullptr) unsupported("{} is ONNX Runtime {}, but 1.16 or later is needed", path, library.version);
  const OrtApi& api = *library.api;

  // One thread pool for all sessions: each would otherwise start its own. It must not spin beside the reference.
  const auto threading = library.make(api.ReleaseThreadingOptions, api.CreateThreadingOptions);
  library.check(api.SetGlobalIntraOpNumThreads(threading.get(), 1));
  library.check(api.SetGlobalInterOpNumThreads(threading.get(), 1));
  library.check(api.SetGlobalSpinControl(threading.get(), 0));
  library.check(api.CreateEnvWithCustomLoggerAndGlobalThreadPools(discard_log, nullptr, ORT_LOGGING_LEVEL_FATAL,
                                                                  "nodediff", threading.get(), &library.environment));
  library.check(api.DisableTelemetryEvents(library.environment));
  library.check(api.CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &library.host_memory));
  library.check(api.GetAllocatorWithDefaultOptions(&library.allocator));
  register_allocator(library);
  return library;
}

}  // namespace

const Library* Library::load(const std::string& path) {
  static std::mutex mutex;
  // Like the allocators, it is never destroyed: the libraries' own destructors may run later.
  static auto& registry = *std::make_unique<std::map<void*, Library>>().release();
  const std::scoped_lock lock(mutex);
  std::string file = path.empty() ? default_path() : path;
  if (std::filesystem::exists(file)) file = std::filesystem::absolute(file).string();
  void* handle = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) unsupported("cannot load ONNX Runtime: {}; name its library with lib=PATH", dlerror());
  try {
    return registry.contains(handle) ? &registry.at(handle)
                                     : &registry.emplace(handle, start(handle, file)).first->second;
  } catch (const CallError& error) {
    unsupported("cannot start ONNX Runtime: {}", error.what());
  }
}

void Library::check(OrtStatus* status) const {
  if (status == nullptr) return;
  const Handle<OrtStatus> owner(status, api->ReleaseStatus);
  throw CallError(api->GetErrorCode(status), api->GetErrorMessage(status));
}

}  // namespace nodediff::ort
