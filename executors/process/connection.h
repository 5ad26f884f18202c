#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "executors/process/child.h"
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
  Result<T> ask(const std::string& line, const Decode& decode);
  std::string log_file() const { return workspace_.folder() + "/log"; }
  /// Adds the end of what went to the log since the last request.
  Failure with_log(Failure failure) const;

  Launch launch_;
  std::recursive_mutex mutex_;
  std::size_t paths_ = 0;
  std::string loaded_;
  Workspace workspace_;
  std::optional<Child> child_;
  Greeting greeting_;
};

}  // namespace nodediff::process
