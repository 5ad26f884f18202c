#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "executors/spec.h"
#include "nodediff/executor.h"

namespace nodediff {

struct ExecutorEntry {
  std::string name;
  /// One line for `nodediff executors`.
  std::string summary;
  /// Throws Error for a bad spec, and Unsupported, saying why, where it cannot run on this machine.
  std::function<std::unique_ptr<Executor>(const Spec&)> make;
  /// It cannot be made from its bare name.
  bool needs_keys = false;
};

/// One of these at namespace scope adds to the registry.
struct ExecutorEntries {
  ExecutorEntries(std::initializer_list<ExecutorEntry> entries);
};

/// Sorted by name.
std::vector<ExecutorEntry> known_executors();

/// Throws as the entry does, and Error for an unknown name.
std::unique_ptr<Executor> make_executor(const Spec& spec);

}  // namespace nodediff
