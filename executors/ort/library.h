#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>

namespace nodediff::ort {

template <class T>
using Handle = std::unique_ptr<T, void (*)(T*)>;

/// A failed call into ONNX Runtime.
struct CallError : std::runtime_error {
  OrtErrorCode code;
  CallError(OrtErrorCode error_code, const std::string& message) : std::runtime_error(message), code(error_code) {}
};

/// One loaded copy of ONNX Runtime. It stays until exit, since it cannot be unloaded safely.
struct Library {
  const OrtApi* api = nullptr;
  OrtEnv* environment = nullptr;
  OrtMemoryInfo* host_memory = nullptr;
  OrtAllocator* allocator = nullptr;
  std::string version;
  std::string file;
  /// It is known to read this opset, and may read later ones.
  int newest_opset = 0;
  /// It takes types by the numbers of its own header, as it gives them. Earlier versions take ONNX's.
  bool takes_own_numbers = false;

  /// Takes a file, or a folder that `find_in` knows. An empty path gives the default library. Throws Unsupported.
  static const Library* load(const std::string& path);
  /// The file whose name starts with `stem` in a Python package's folder or a release's; empty if there is none.
  static std::string find_in(const std::string& folder, std::string_view stem = "libonnxruntime.so");

  /// Throws CallError unless the call succeeded.
  void check(OrtStatus* status) const;

  /// Owns what `create` leaves in the pointer that it is given.
  template <class T, class Create>
  Handle<T> make(void (*release)(T*), const Create& create) const {
    T* made = nullptr;
    check(create(&made));
    return {made, release};
  }
};

}  // namespace nodediff::ort
