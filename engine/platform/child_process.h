#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/platform/channel.h"

namespace nodediff {

class Workspace;

/// A process that works for this one, and may crash, hang or grow without harming it. It leads a process group, which
/// keeps Ctrl-C from it and is killed with this object. What the system refuses is thrown as MachineTrouble.
class ChildProcess {
 public:
  struct Program {
    /// Its file, then its arguments. Its input is empty, and its descriptor 3 is its end of the channel.
    std::vector<std::string> words;
    /// NAME=VALUE, on top of this process's environment.
    std::vector<std::string> variables;
    /// What it prints is kept for `last_output`. Otherwise it goes to standard error.
    bool logged = true;
    /// Seconds that it gets to exit once its input has ended.
    double grace = 0;
  };

  /// What a wait for a message puts up with.
  struct Limits {
    double seconds = INFINITY;
    /// Resident bytes that no file backs.
    std::size_t memory = SIZE_MAX;
    std::size_t message_size = SIZE_MAX;
    std::function<bool()> stop;
  };

  /// Why no message came.
  struct Ending {
    enum class Cause { Died, TimedOut, OutOfMemory, MessageTooLong, Stopped };
    Cause cause = Cause::Died;
    /// "exited with status 1"
    std::string how;
    bool within_message = false;
  };

  /// Spawns, because a fork of a process that runs threads may deadlock.
  explicit ChildProcess(Program program);
  /// The same for a shell command, which takes the place of the words. Its channel is the workspace's named pipes.
  ChildProcess(const Workspace& workspace, const std::string& command, Program program);
  /// A forked copy of this process, whose one message is what `work` returns.
  explicit ChildProcess(const std::function<std::string()>& work);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() { finish(); }

  /// The message goes out during the next `receive`, so that a child that does not read cannot block this process.
  void send(std::string_view message) { channel_.queue(message); }
  /// If it gives nothing, the child is gone and `ending` says why. Time spent suspended does not count.
  std::optional<std::string> receive(const Limits& limits);
  const Ending& ending() const { return ending_; }
  /// Ends its input, and kills it when its grace is over.
  void finish();

  bool has_ended() const;
  std::size_t memory_in_use() const;
  /// "; it printed: " and the end of its log, for a message about its failure. Empty if the log is.
  std::string last_output() const;
  void forget_output() const;

 private:
  void open_socket();
  void spawn(Program program, int descriptor_3);
  void end(Ending::Cause cause);

  /// 0 once it was waited for.
  int id_ = 0;
  double grace_ = 0;
  const Workspace* workspace_ = nullptr;
  Channel channel_;
  /// While this process holds the child's end of the socket too, writing never raises SIGPIPE.
  Descriptor other_end_;
  /// A file in memory.
  Descriptor log_;
  Ending ending_;
};

/// Runs work that may crash in a forked copy of this process, and gives what it returned; nothing if it crashed, threw
/// or took more than `seconds`. The copy has no other threads, so the work must use neither TBB nor their locks.
std::optional<std::string> run_isolated(const std::function<std::string()>& work, unsigned seconds);

/// The channel of a ChildProcess that is this program, which from now on dies with its parent. It stays open when the
/// program starts again. Nothing in any other process.
std::optional<Channel> channel_to_parent();

/// For a process that is expected to crash, perhaps many times.
void forbid_core_files();

/// A private temporary folder, for one shell command at a time. Neither outlives this process, however that ends.
class Workspace {
 public:
  /// Throws Unsupported where there is no room or right to make one.
  Workspace();

  const std::string& folder() const { return folder_; }
  /// The named pipes to and from the command.
  std::string requests() const { return folder_ + "/requests"; }
  std::string replies() const { return folder_ + "/replies"; }

 private:
  friend class ChildProcess;

  std::string folder_;
  /// A shell that waits for the end of its input, and then kills the command and removes the folder.
  std::optional<ChildProcess> cleaner_;
};

}  // namespace nodediff
