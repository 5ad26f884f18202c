#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// What the system refuses here is thrown as MachineTrouble.

namespace nodediff {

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

std::pair<Descriptor, Descriptor> socket_pair();
/// False if the other end has gone.
bool send_all(int socket, std::string_view bytes);
/// Appends what one read gives. False at the end, or if there is nothing and the descriptor does not wait.
bool read_some(int descriptor, std::string& bytes);
/// For a process that is expected to crash, perhaps many times.
void forbid_core_files();

/// Another process. It leads a process group, which keeps Ctrl-C from it, and the group is killed with this object.
class Subprocess {
 public:
  struct Setup {
    /// The program's file, then its arguments.
    std::vector<std::string> words;
    /// NAME=VALUE, on top of this process's environment.
    std::vector<std::string> variables;
    /// What its descriptors 0, 1 and so on are copies of; -1 is /dev/null. It inherits the others.
    std::vector<int> descriptors;
    /// So that it is never stopped for printing to the terminal.
    bool own_session = false;
  };

  /// Spawns, because a fork of a process that runs threads may deadlock.
  explicit Subprocess(Setup setup);
  /// Takes what `fork` returned. That copy leads no group, so it is only waited for.
  explicit Subprocess(int forked);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  int id() const { return id_; }
  bool has_ended() const;
  /// Resident memory that no file backs.
  std::size_t memory_in_use() const;
  void kill() const;
  /// Waits for its end and describes it: "exited with status 1".
  std::string wait();

 private:
  /// 0 once it was waited for.
  int id_ = 0;
};

/// Times a wait for another process. It must be read often, as it takes a long gap for time spent suspended.
class Stopwatch {
 public:
  double seconds();

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  double seconds_ = 0;
};

}  // namespace nodediff
