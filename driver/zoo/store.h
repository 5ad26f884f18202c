#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "driver/options/request.h"
#include "nodediff/result.h"

namespace nodediff::zoo {

/// The results of one run, saved as they finish. Any thread may use it.
class Store {
 public:
  /// The run's folder is named after `identity` and lies in `parent`, or if that is empty in the user's cache. Unless
  /// the run resumes, it starts empty. Folders of runs that ended long ago are removed from the cache.
  Store(const std::string& parent, std::string_view identity, bool resume);

  /// What a result depends on: nodediff itself, the options, the versions of the executors, and the contents of every
  /// file that the request names. The limits are no part of it.
  std::string key_of(CheckRequest request, std::string_view versions);

  /// Nothing where none was saved, it is damaged, or one of the files that it was saved with has changed.
  std::optional<CheckResult> load(const std::string& key) const;
  /// A failure to save does not end the run; `problem` then says why.
  void save(const std::string& key, const CheckResult& result, const std::vector<std::string>& files);
  std::string problem();

 private:
  std::string contents_of_executor(const std::string& spec);

  std::string folder_;
  std::string program_;
  std::mutex mutex_;
  std::map<std::string, std::string> executors_;
  std::string problem_;
};

}  // namespace nodediff::zoo
