#include "executors/ort/library.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <filesystem>
#include <map>
#include <mutex>
#include <ranges>

#include "engine/platform/files.h"
#include "engine/platform/folders.h"
#include "engine/platform/memory.h"
#include "engine/platform/system.h"
#include "engine/support/text.h"

namespace nodediff::ort {
namespace {

/// The interface of ONNX Runtime 1.16, which every later version offers too.
constexpr std::uint32_t kApiVersion = 16;
/// Fresh memory holds NaN, so that what a kernel leaves unwritten is the same in every run, and never an earlier right
/// answer. A tensor's first megabyte is enough for that.
constexpr int kUnwritten = 0xFF;
constexpr std::size_t kMostMarked = std::size_t{1} << 20U;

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
    return std::memset(data, kUnwritten, std::min(bytes, kMostMarked));
  };
  allocator.Free = [](OrtAllocator*, void* data) { free_aligned(data); };
  allocator.Info = [](const OrtAllocator* self) { return static_cast<const Allocator*>(self)->memory; };
  library.check(library.api->RegisterAllocator(library.environment, &allocator));
}

int newest_opset_of(const std::string& version) {
  // By minor version, from 1.16 on.
  constexpr std::array kOpsets{19, 20, 21, 21, 21, 22, 22, 23, 25};
  const long long minor = parse_integer(split(version, '.').at(1), "ONNX Runtime's version");
  return kOpsets[std::min<std::size_t>(minor - kApiVersion, kOpsets.size() - 1)];
}

/// ONNX numbers uint2 as ONNX Runtime numbers int2, so what comes back tells how the number was read.
bool takes_own_numbers(const Library& library) try {
  const OrtApi& api = *library.api;
  const ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2;
  const std::int64_t length = 4;
  const auto value = library.make(api.ReleaseValue, api.CreateTensorAsOrtValue, library.allocator, &length, 1, type);
  const auto info = library.make(api.ReleaseTensorTypeAndShapeInfo, api.GetTensorTypeAndShape, value.get());
  return library.get<ONNXTensorElementDataType>(api.GetTensorElementType, info.get()) == type;
} catch (const CallError&) {
  return false;
}

Library start(void* handle, const std::string& path) {
  auto* get_base = reinterpret_cast<const OrtApiBase* (*)()>(find_symbol(handle, "OrtGetApiBase"));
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
  library.file = file_holding(reinterpret_cast<void*>(get_base));
  library.newest_opset = newest_opset_of(library.version);
  library.takes_own_numbers = takes_own_numbers(library);
  return library;
}

}  // namespace

const Library* Library::load(const std::string& path) {
  static std::mutex mutex;
  // Like the allocators, it is never destroyed: the libraries' own destructors may run later.
  static auto& registry = *std::make_unique<std::map<void*, Library>>().release();
  const std::scoped_lock lock(mutex);
  std::string file = path.empty() ? default_path() : path;
  if (std::filesystem::is_directory(file)) file = find_in(path);
  if (file.empty()) unsupported("{} holds no libonnxruntime.so; for a package without one, give python=PATH", path);
  // Its wheels report to their makers, and a call to stop that would come too late.
  set_environment_variable("ORT_DISABLE_TELEMETRY", "1");
  if (std::filesystem::exists(file)) file = std::filesystem::absolute(file).string();
  const Result<void*> handle = load_library(file, Binding::Lazy);
  if (!handle) unsupported("cannot load ONNX Runtime: {}; name its library with lib=PATH", handle.failure().message);
  try {
    if (!registry.contains(*handle)) registry.emplace(*handle, start(*handle, file));
    return &registry.at(*handle);
  } catch (const CallError& error) {
    unsupported("cannot start ONNX Runtime: {}", error.what());
  }
}

std::string Library::find_in(const std::string& folder, std::string_view stem) {
  for (const char* within : {"", "/capi", "/onnxruntime/capi", "/lib", "/lib64"}) {
    for (const std::vector<std::string> names = names_in(folder + within);
         const auto& name : std::views::reverse(names)) {
      if (name.starts_with(stem)) return std::filesystem::path(folder + within) / name;
    }
  }
  return "";
}

void Library::check(OrtStatus* status) const {
  if (status == nullptr) return;
  const Handle<OrtStatus> owner(status, api->ReleaseStatus);
  throw CallError(api->GetErrorCode(status), api->GetErrorMessage(status));
}

}  // namespace nodediff::ort
