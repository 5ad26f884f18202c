#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/platform/child_process.h"

namespace nodediff {

/// What came of a request to a worker.
struct Reply {
  /// Trouble is the machine's, or anything else that says nothing of the request.
  enum class Kind : char { Answer, OutOfMemory, Trouble, TimedOut, Died, Stopped };
  Kind kind = Kind::Answer;
  /// The answer, which holds no zero byte, or what went wrong. For a death, "exited with status 1".
  std::string body;
  /// What the answer depends on.
  std::vector<std::string> files;
  /// As `ChildProcess::last_output` gives it. An adapter says there why it cannot start.
  std::string output;
  /// False if the process ended before it was ready.
  bool began = false;
};

/// A copy of this program that serves one request after another, which saves loading the libraries for each. A new
/// process takes over after any reply but an answer, and after a candidate's crash.
class Worker {
 public:
  /// Gives the request. `is_new` says that the process has had none before, or has started again since.
  using Request = std::function<std::string(bool is_new)>;

  /// The arguments name a hidden subcommand that calls `serve_requests`.
  explicit Worker(std::vector<std::string> arguments) : arguments_(std::move(arguments)) {}

  /// `memory` is the limit on its tensors, or 0.
  Reply ask(const Request& request, double timeout, std::size_t memory, const std::function<bool()>& stop = {});
  void replace() { process_.reset(); }
  /// Unless it takes no more than this, or than its libraries may.
  void replace_if_above(std::size_t memory);
  /// From the present process.
  int answers() const { return answers_; }

 private:
  std::vector<std::string> arguments_;
  std::optional<ChildProcess> process_;
  int answers_ = 0;
};

/// Gives each of `count` workers a thread, which calls its own copy of `step` until that is false. What one throws
/// stops the others, and is thrown here.
void run_workers(int count, const std::vector<std::string>& arguments, const std::function<bool(Worker&)>& step);

/// The worker's side. Throws Error in a process that is no worker.
int serve_requests(const std::function<Reply(const std::string& request)>& serve);
/// The answer that `work` gives, or the machine's trouble that it meets.
Reply reply_from(const std::function<std::string()>& work);

}  // namespace nodediff
