#pragma once

#include <string>
#include <string_view>

#include "executors/process/workspace.h"
#include "nodediff/error.h"

namespace nodediff::process {

/// A running command, and the two named pipes that carry lines to and from it.
class Child {
 public:
  /// Throws Unsupported if it cannot be started.
  Child(const Workspace& workspace, const std::string& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  /// Ends the requests, and gives the command a moment to finish before it is killed.
  ~Child();

  /// Sends a line, which may be empty, and waits for one. After a Crash or Timeout the command is gone.
  Result<std::string> exchange(std::string_view line, double timeout);
  bool has_ended() const;

 private:
  int stop();
  /// Whether there was anything to read.
  bool receive();

  const Workspace& workspace_;
  Descriptor requests_;
  Descriptor replies_;
  std::string received_;
  pid_t id_ = 0;
};

}  // namespace nodediff::process
