#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string>

#include "driver/request.h"
#include "driver/zoo/channel.h"
#include "nodediff/result.h"

namespace nodediff::zoo {

struct Answer {
  /// Unless it Finished, the result is an error that says what happened.
  enum class End { Finished, OutOfMemory, TimedOut, Died };
  End end = End::Finished;
  CheckResult result;
};

/// A spawned copy of this program that checks one model after another, which saves loading the libraries for each. It
/// is replaced after anything that may have damaged it, and dies with this object and with this process.
class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  /// The request's timeout is for the whole check. A request with no model asks for its one candidate's version.
  Answer check(const CheckRequest& request);

 private:
  void start();
  /// Gives the wait status.
  int stop();
  Answer attempt(const CheckRequest& request);
  Answer read_answer(const Message& message, bool restarted);
  Answer explain_death();
  bool has_ended() const;
  /// Resident memory that no file backs.
  std::size_t memory_in_use() const;

  pid_t id_ = 0;
  int socket_ = -1;
  /// A file in memory that takes its standard output and error.
  int log_ = -1;
  int checks_ = 0;
  Inbox inbox_;
};

/// What such a process runs, as the hidden subcommand `worker`.
int serve_checks();

}  // namespace nodediff::zoo
