#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/platform/subprocess.h"
#include "nodediff/error.h"

namespace nodediff::process {

/// A private temporary folder, and one command at a time that works in it. Neither outlives this process, however that
/// ends: a shell that waits on a socket kills the command and removes the folder.
class Workspace {
 public:
  /// Throws Unsupported where there is no room or right to make one.
  Workspace();
  ~Workspace();

  const std::string& folder() const { return folder_; }
  /// A line written here names the process group to kill then, or none.
  int lifeline() const { return lifeline_.number(); }

 private:
  std::string folder_;
  Descriptor lifeline_;
  std::optional<Subprocess> keeper_;
};

/// A running shell command, and the two named pipes that carry lines to and from it. It reads nothing else, and what
/// it prints goes to standard error.
class Child {
 public:
  Child(const Workspace& workspace, const std::string& command);
  /// Ends the requests, and gives the command a moment to finish before it is killed.
  ~Child();

  /// Sends a line, which may be empty, and waits for one. After a Crash or Timeout the command is gone.
  Result<std::string> exchange(std::string_view line, double timeout);
  bool has_ended() const { return process_.has_ended(); }

 private:
  /// Kills the command, and says how it ended.
  std::string stop();

  const Workspace& workspace_;
  Descriptor requests_;
  Descriptor replies_;
  std::string received_;
  Subprocess process_;
};

}  // namespace nodediff::process
