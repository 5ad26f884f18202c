#pragma once

#include <set>
#include <string>

namespace nodediff {

/// While it lives, collects the files that this process's work depends on. There is at most one.
class FileLog {
 public:
  FileLog();
  FileLog(const FileLog&) = delete;
  FileLog& operator=(const FileLog&) = delete;
  ~FileLog();

  /// Leaves out temporary files, which were there and are gone.
  std::set<std::string> files() const;
};

/// Every MappedFile is noted.
void note_file(const std::string& path);
/// Whether a file that the work would use is there. It is noted either way.
bool look_for_file(const std::string& path);

}  // namespace nodediff
