#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace nodediff {

/// Files in one folder that belong together, such as a model and its weights. They are staged whole and then swapped
/// in, so old and new ones never lie side by side. A hidden list in the folder holds their digests: a file that is not
/// in it, or was changed since, is the user's, and is neither replaced nor removed.
class OutputFiles {
 public:
  /// Each `writer` has a list of its own. The folder need not exist.
  OutputFiles(std::filesystem::path folder, std::string_view writer);

  /// Names are relative to the folder.
  bool owns(const std::string& name) const { return digests_.contains(name); }
  /// The folder holds these files and nothing else.
  bool fill_folder() const;
  /// Throws Error if the user has a file of this name.
  void require_replaceable(const std::string& name) const;

  /// What `write` puts into the empty folder that it is given takes the place of all these files, and keeps their
  /// permissions. After an Error, from it or from here, they are as they were.
  void replace(const std::function<void(const std::filesystem::path& stage)>& write);

 private:
  /// By name.
  using Digests = std::map<std::string, std::string>;

  void read_list();
  void swap_in(const std::filesystem::path& work, const Digests& fresh) const;

  std::filesystem::path folder_;
  std::string list_name_;
  Digests digests_;
};

}  // namespace nodediff
