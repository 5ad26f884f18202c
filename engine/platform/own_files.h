#pragma once

#include <set>
#include <string>
#include <string_view>

namespace nodediff {

/// The files that nodediff wrote into a folder, which are the only ones there that it may replace or remove. A hidden
/// list in the folder holds their digests, so one that was edited since is the user's.
class OwnFiles {
 public:
  /// Each `writer` has a list of its own.
  OwnFiles(std::string folder, std::string_view writer);

  /// Names are relative to the folder.
  bool owns(const std::string& name) const { return names_.contains(name); }
  /// The folder holds these files and nothing else.
  bool fill_folder() const;

  /// Removes the files, their list and the subfolders that this empties.
  void remove();
  /// Lists these files as they are now, leaving out those that are missing.
  void record(const std::set<std::string>& names);

 private:
  std::string folder_;
  std::string list_;
  std::set<std::string> names_;
};

}  // namespace nodediff
