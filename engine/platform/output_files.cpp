#include "engine/platform/output_files.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <vector>

#include "engine/platform/file_log.h"
#include "engine/platform/files.h"
#include "engine/platform/folder_lock.h"
#include "engine/platform/streams.h"
#include "engine/support/digest.h"
#include "engine/support/errors.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHeading = "nodediff wrote these files, and may replace them (version 1)";
constexpr std::string_view kStaged = "new";
constexpr std::string_view kDisplaced = "old";

bool is_plain_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(fs::symlink_status(path, ignored));
}

bool is_taken(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::string digest_of(const fs::path& file) { return digest(MappedFile(file).contents()); }

std::string lines_of(const std::map<std::string, std::string>& digests) {
  std::string lines;
  for (const auto& [name, contents] : digests) lines += text("{} {}\n", contents, name);
  return lines;
}

/// A private folder that goes with this object. A second writer of the same files waits for it, and clears what a
/// killed one left.
class WorkFolder {
 public:
  explicit WorkFolder(fs::path path) : path_(std::move(path)), lock_(path_ / kStaged) {
    for (const std::string_view part : {kStaged, kDisplaced}) {
      fs::remove_all(path_ / part);
      fs::create_directories(path_ / part);
    }
    std::error_code unsupported;
    fs::permissions(path_, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove, unsupported);
  }
  ~WorkFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  FolderLock lock_;
};

using Move = std::pair<fs::path, fs::path>;

void move_all_or_none(const std::vector<Move>& moves) {
  std::size_t done = 0;
  try {
    for (; done < moves.size(); ++done) {
      fs::create_directories(moves[done].second.parent_path());
      fs::rename(moves[done].first, moves[done].second);
    }
  } catch (const fs::filesystem_error&) {
    std::error_code ignored;
    while (done-- > 0) fs::rename(moves[done].second, moves[done].first, ignored);
    throw;
  }
}

void remove_empty_folders_above(const fs::path& folder, const fs::path& name) {
  std::error_code not_empty;
  for (fs::path above = name.parent_path(); !above.empty(); above = above.parent_path()) {
    if (!fs::is_symlink(folder / above)) fs::remove(folder / above, not_empty);
  }
}

/// The user knows a file by where it was to go.
std::string with_folder(std::string message, const std::string& stage, const std::string& folder) {
  if (message.starts_with(stage)) message.replace(0, stage.size(), folder);
  return message;
}

}  // namespace

OutputFiles::OutputFiles(fs::path folder, std::string_view writer)
    : folder_(std::move(folder)), list_name_(".nodediff-" + digest(writer).substr(0, 16)) {
  read_list();
}

void OutputFiles::read_list() {
  digests_.clear();
  if (!is_plain_file(folder_ / list_name_)) return;
  const std::vector<std::string> lines = split(read_text(folder_ / list_name_), '\n');
  if (lines.front() != kHeading) return;
  for (const std::string& line : lines | std::views::drop(1)) {
    const std::string listed = line.substr(0, line.find(' '));
    const fs::path name = fs::path(line.substr(line.find(' ') + 1)).lexically_normal();
    const bool inside = !name.empty() && name.is_relative() && *name.begin() != "..";
    if (inside && is_plain_file(folder_ / name) && listed == digest_of(folder_ / name)) digests_[name] = listed;
  }
}

bool OutputFiles::fill_folder() const {
  if (digests_.empty() || fs::is_symlink(folder_)) return false;
  return std::ranges::all_of(fs::recursive_directory_iterator(folder_), [&](const fs::directory_entry& entry) {
    const std::string name = entry.path().lexically_relative(folder_);
    return (entry.is_directory() && !entry.is_symlink()) || owns(name) || name.starts_with(list_name_);
  });
}

void OutputFiles::require_replaceable(const std::string& name) const {
  const fs::path path = folder_ / name;
  require(owns(name) || !is_taken(path) || (is_plain_file(path) && fs::is_empty(path)),
          "{}: nodediff did not write this file, or it was changed since, so it is not replaced; remove it or choose "
          "another name",
          path.string());
}

void OutputFiles::replace(const std::function<void(const fs::path&)>& write) try {
  fs::path place = fs::weakly_canonical(fs::absolute(folder_ / "."));
  if (!place.has_filename()) place = place.parent_path();
  // A folder that is not there yet appears whole.
  const WorkFolder work(fs::exists(place) ? place / (list_name_ + ".partial")
                                          : place.parent_path() /
                                                text("{}-{}.partial", list_name_, digest(place.filename().string())));
  const fs::path stage = work.path() / kStaged;
  try {
    write(stage);
  } catch (const MachineTrouble& error) {
    throw MachineTrouble(with_folder(error.what(), stage, folder_));
  }
  Digests fresh;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(stage)) {
    if (!entry.is_directory()) fresh[entry.path().lexically_relative(stage)] = digest_of(entry.path());
  }
  write_file(stage / list_name_, text("{}\n{}", kHeading, lines_of(fresh)));
  read_list();
  fs::exists(place) ? swap_in(work.path(), fresh) : fs::rename(stage, place);
  digests_ = std::move(fresh);
  for (const std::string& name : std::views::keys(digests_)) note_file(folder_ / name);
} catch (const fs::filesystem_error& error) {
  fail_with_errno(folder_.string() + ": cannot be written", error.code().value());
}

void OutputFiles::swap_in(const fs::path& work, const Digests& fresh) const {
  std::set<std::string> old;
  for (const std::string& name : std::views::keys(digests_)) old.insert(name);
  for (const auto& [name, contents] : fresh) {
    if (!is_taken(folder_ / name) || owns(name)) continue;
    if (!is_plain_file(folder_ / name) || digest_of(folder_ / name) != contents) require_replaceable(name);
    old.insert(name);
  }
  std::vector<Move> moves;
  // A lone file is replaced in one step.
  if (old.size() != 1 || fresh.size() != 1 || !fresh.contains(*old.begin())) {
    for (const std::string& name : old) moves.emplace_back(folder_ / name, work / kDisplaced / name);
  }
  for (const std::string& name : std::views::keys(fresh)) {
    const fs::path staged = work / kStaged / name;
    // The weights that a private model gains are private too.
    if (!old.empty()) copy_access(folder_ / (old.contains(name) ? name : *old.begin()), staged);
    moves.emplace_back(staged, folder_ / name);
  }
  // Whichever files a kill leaves are in the list.
  write_file(folder_ / list_name_, text("{}\n{}{}", kHeading, lines_of(digests_), lines_of(fresh)));
  move_all_or_none(moves);
  fs::rename(work / kStaged / list_name_, folder_ / list_name_);
  for (const std::string& name : old) remove_empty_folders_above(folder_, name);
}

}  // namespace nodediff
