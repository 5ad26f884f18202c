#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "executors/spec.h"
#include "nodediff/executor.h"

namespace nodediff {

/// Seconds that a candidate may take to prepare or to run one window.
inline constexpr double kDefaultTimeout = 120;

struct ExecutorEntry {
  std::string name;
  /// One line for `nodediff executors`.
  std::string summary;
  /// Throws Error for a bad spec, and Unsupported, saying why, where it cannot run on this machine.
  std::function<std::unique_ptr<Executor>(const Spec&)> make;
  /// It cannot be made from its bare name.
  bool needs_keys = false;
  /// In place of `make`, for one that is a process of its own. It also takes the timeout. An entry with both uses
  /// this one for a spec with `via`.
  std::function<std::unique_ptr<Executor>(const Spec&, double)> start;
};

/// One of these at namespace scope adds to the registry.
struct ExecutorEntries {
  ExecutorEntries(std::initializer_list<ExecutorEntry> entries);
};

/// Sorted by name.
std::vector<ExecutorEntry> known_executors();

/// Whether it is a process of its own, whose crash or hang cannot harm this one.
bool runs_apart(const Spec& spec);

/// Any executor takes `math=strict`. Throws as the entry does, and Error for an unknown name.
std::unique_ptr<Executor> make_executor(const Spec& spec, double timeout = kDefaultTimeout);

}  // namespace nodediff
