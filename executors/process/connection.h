#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "engine/platform/child_process.h"
#include "executors/process/process.h"
#include "executors/process/protocol.h"

namespace nodediff::process {

/// The command, started again whenever it is gone. It holds one model at a time.
class Connection {
 public:
  explicit Connection(Launch launch);

  const Greeting& greeting() const { return greeting_; }
  /// Within the private folder.
  std::string new_path(std::string_view role);

  /// `key` tells one plan from another, since two may load the same file.
  Result<Loaded> load(const LoadRequest& request, const std::string& key);
  /// Loads the model again if another has taken its place. The reply holds every output that was asked for.
  Result<RunReply> run(const LoadRequest& model, const std::string& key, const RunRequest& request);

 private:
  Greeting start();
  template <class T, class Decode>
  Result<T> ask(const std::string& line, double seconds, const Decode& decode);
  /// What a failure of a load or a run comes to. Throws ExecutorTrouble for one that is the machine's.
  Failure settle(const Failure& failure, bool may_build);
  /// The next request goes to a new process.
  void replace_executor();
  /// After a Crash or Timeout the command is gone.
  Result<std::string> receive(double timeout);
  /// Adds what the command has printed since the last request.
  Failure with_output(const Failure& failure) const { return {failure.kind, failure.message + child_->last_output()}; }

  Launch launch_;
  std::recursive_mutex mutex_;
  std::size_t paths_ = 0;
  std::string loaded_;
  Workspace workspace_;
  std::optional<ChildProcess> child_;
  Greeting greeting_;
};

}  // namespace nodediff::process
