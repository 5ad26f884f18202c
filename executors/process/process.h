#pragma once

#include <map>
#include <memory>
#include <string>

#include "nodediff/executor.h"

namespace nodediff::process {

/// When an executor builds engines, which takes long enough that running out of time says nothing against it.
enum class Builds { Never, AtLoad, AtLoadAndRun };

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
  Builds builds = Builds::Never;
  /// It passes the requests on to an executor elsewhere, keeps the time there, and starts that one again if need be.
  bool relays = false;

  double start_seconds() const;
  double load_seconds() const;
  double run_seconds() const;
};

/// The command is started again after a crash or hang. Throws Unsupported if it does not start, and Error if it
/// rejects its options.
std::unique_ptr<Executor> make_executor(Launch launch);

}  // namespace nodediff::process
