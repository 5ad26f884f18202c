#include "engine/platform/own_files.h"

#include <algorithm>
#include <filesystem>

#include "engine/platform/files.h"
#include "engine/support/digest.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHeading = "nodediff wrote these files, and may replace them (version 1)";

bool is_plain_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(fs::symlink_status(path, ignored));
}

std::string line_for(const fs::path& folder, const std::string& name) {
  return text("{} {}", digest(MappedFile(folder / name).contents()), name);
}

}  // namespace

OwnFiles::OwnFiles(std::string folder, std::string_view writer)
    : folder_(std::move(folder)), list_(text("{}/.nodediff-{}", folder_, digest(writer).substr(0, 16))) {
  if (!is_plain_file(list_)) return;
  const std::vector<std::string> lines = split(read_text(list_), '\n');
  if (lines.empty() || lines.front() != kHeading) return;
  for (const std::string& line : lines) {
    const fs::path name = fs::path(line.substr(line.find(' ') + 1)).lexically_normal();
    const bool inside = !name.empty() && name.is_relative() && *name.begin() != "..";
    if (inside && is_plain_file(folder_ / name) && line == line_for(folder_, name)) names_.insert(name);
  }
}

bool OwnFiles::fill_folder() const {
  if (names_.empty() || fs::is_symlink(folder_)) return false;
  const auto is_file = [](const fs::directory_entry& entry) { return entry.is_symlink() || !entry.is_directory(); };
  return std::ranges::count_if(fs::recursive_directory_iterator(folder_), is_file) == std::ssize(names_) + 1;
}

void OwnFiles::remove() {
  for (const fs::path name : std::exchange(names_, {})) {
    fs::remove(folder_ / name);
    std::error_code not_empty;
    for (fs::path above = name.parent_path(); !above.empty(); above = above.parent_path()) {
      if (!fs::is_symlink(folder_ / above)) fs::remove(folder_ / above, not_empty);
    }
  }
  fs::remove(list_);
}

void OwnFiles::record(const std::set<std::string>& names) {
  std::string list = text("{}\n", kHeading);
  for (const std::string& name : names) {
    if (!is_plain_file(fs::path(folder_) / name)) continue;
    list += line_for(folder_, name) + "\n";
    names_.insert(name);
  }
  write_file(list_, list);
}

}  // namespace nodediff
