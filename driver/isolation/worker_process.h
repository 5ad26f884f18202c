#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>

#include "driver/candidates/stoppable.h"
#include "driver/zoo/channel.h"

namespace nodediff {

/// A spawned copy of this program that serves requests. It dies with this object and with this process.
class WorkerProcess {
 public:
  /// Why no message came. The process is gone.
  struct Silence {
    enum class Cause { TimedOut, OutOfMemory, Died, GivenUp };
    Cause cause = Cause::Died;
    /// For a death: "exited with status 1: its last words".
    std::string how;
  };

  /// `command` is a hidden subcommand that calls `serve_requests`.
  explicit WorkerProcess(std::string command) : command_(std::move(command)) {}

  /// Starts the process if there is none, which then says Ready. `memory` is its limit, or 0.
  std::variant<zoo::Message, Silence> receive(double timeout, std::size_t memory, const Stop& give_up = {});
  void send(std::string_view request) const;
  void stop() { process_.reset(); }

  /// The last line that it printed.
  std::string last_line() const;
  /// Forgets what it printed. False if it should be replaced instead, having grown fat and past `allowed` bytes.
  bool refresh(std::size_t allowed = 0) const;

 private:
  void start();

  std::string command_;
  Descriptor socket_;
  /// A file in memory that takes its standard output and error.
  Descriptor log_;
  std::optional<Subprocess> process_;
  zoo::Inbox inbox_;
};

/// The worker's side: says Ready, and again after each request that `answer` has dealt with. Throws Error in a
/// process that is no worker.
int serve_requests(const std::function<void(const std::string& request)>& answer);

}  // namespace nodediff
