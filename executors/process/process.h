#pragma once

#include <map>
#include <memory>
#include <string>

#include "nodediff/executor.h"

namespace nodediff::process {

/// A shell command that speaks docs/protocol.md.
struct Launch {
  std::string command;
  /// Seconds for each request.
  double timeout = 0;
  /// What messages call it, if not by its command.
  std::string name;
  /// What it prints is shown only when it fails.
  bool logged = false;
  /// Their contents by name. They are put in the folder of the pipes.
  std::map<std::string, std::string_view> files;
};

/// The command is started again after a crash or hang. Throws Unsupported if it does not start, and Error if it
/// rejects its options.
std::unique_ptr<Executor> make_executor(Launch launch);

}  // namespace nodediff::process
