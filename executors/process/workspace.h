#pragma once

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

namespace nodediff::process {

/// An open file, pipe or socket.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_;
};

/// A private temporary folder, and one command at a time that works in it. Neither outlives this process, however that
/// ends: a shell that waits on a socket kills the command and removes the folder.
class Workspace {
 public:
  /// Throws Unsupported where there is no room or right to make one.
  Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  const std::string& folder() const { return folder_; }

  /// Starts a shell command as the leader of a new process group, with these NAME=VALUE added to its environment. It
  /// reads nothing, and what it prints goes to standard error.
  pid_t start(const std::string& command, const std::vector<std::string>& variables) const;
  /// Kills the command's whole group, and gives its wait status.
  int stop(pid_t command) const;

 private:
  void tell_keeper(const std::string& line) const;

  std::string folder_;
  Descriptor lifeline_;
  pid_t keeper_ = 0;
};

}  // namespace nodediff::process
