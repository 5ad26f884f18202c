#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>

#include "nodediff/value.h"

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

  /// What a function gives in its last argument, which follows these.
  template <class T, class Function, class... Arguments>
  T get(Function function, Arguments... arguments) const {
    T result{};
    check(function(arguments..., &result));
    return result;
  }

  /// The same for an object that must be released.
  template <class T, class Create, class... Arguments>
  Handle<T> make(void (*release)(T*), Create create, Arguments... arguments) const {
    return {get<T*>(create, arguments...), release};
  }
};

/// Borrows the elements where it can, so a dense `value` must outlive the result.
Handle<OrtValue> to_ort(const Library& library, const Value& value);
/// A tensor keeps `value` alive and is not copied.
Value from_ort(const Library& library, Handle<OrtValue> value);

}  // namespace nodediff::ort
