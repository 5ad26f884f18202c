#pragma once

#include <map>
#include <string>

#include "executors/ort/library.h"
#include "executors/spec.h"

namespace nodediff::ort {

/// What a session is for.
struct Use {
  bool deployed = false;
  /// Each of its nodes is checked alone.
  bool alone = false;
};

/// What a spec asks of ONNX Runtime's sessions.
struct Options {
  /// Throws Error for a bad spec.
  explicit Options(const Spec& spec);

  /// ONNX Runtime ignores an option that it does not know, so this throws Error for one that `binary` never names.
  void require_known_to(const std::string& binary) const;
  /// Throws Unsupported if this build lacks the provider.
  void require_provider(const Library& library) const;
  /// Throws CallError, or Error if the provider rejects its options.
  Handle<OrtSessionOptions> for_session(const Library& library, Use use) const;

  /// What python/nodediff/runtimes/ort.py takes.
  std::map<std::string, std::string> for_adapter() const;

  /// NVIDIA's providers do unless they are told not to.
  bool uses_tf32() const;

  std::string level;
  /// In lower case, and without "ExecutionProvider".
  std::string provider;
  /// For a window that is loaded as deployed.
  int threads = 0;
  std::map<std::string, std::string> session_keys;
  std::map<std::string, std::string> provider_keys;
};

}  // namespace nodediff::ort
