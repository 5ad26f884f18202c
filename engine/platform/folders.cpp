#include "engine/platform/folders.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <set>

#include "engine/support/text.h"

namespace nodediff {
namespace {

namespace fs = std::filesystem;

/// Each file after the text that it is sorted by.
using Listing = std::set<std::pair<std::string, std::string>>;

/// `ancestors` are the real paths of the folders above, which a link may lead back to.
void add_files(const fs::path& folder, const fs::path& name, std::set<fs::path> ancestors, Listing& found) {
  std::error_code error;
  if (!ancestors.insert(fs::canonical(folder, error)).second) return;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry); entry.increment(error)) {
    const fs::path leaf = entry->path().filename();
    if (leaf.string().starts_with('.')) continue;
    if (std::error_code broken_link; entry->is_directory(broken_link)) {
      add_files(entry->path(), name / leaf, ancestors, found);
    } else {
      found.emplace(natural_order(name / leaf), name / leaf);
    }
  }
  require(!error, "{}: {}", folder.string(), error.message());
}

}  // namespace

std::string extension_of(const std::string& path) {
  std::string extension = fs::path(path).extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

std::string natural_order(const std::string& name) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr std::size_t kWidth = 20;
  std::string padded;
  for (std::size_t at = 0; at < name.size();) {
    const std::size_t digits = std::min(name.find_first_not_of(kDigits, at), name.size()) - at;
    if (digits > 0) padded.append(kWidth - std::min(kWidth, digits), '0');
    padded.append(name, at, std::max<std::size_t>(digits, 1));
    at += std::max<std::size_t>(digits, 1);
  }
  return padded;
}

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry); entry.increment(error))
    names.push_back(entry->path().filename());
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> files_under(const std::string& folder) {
  Listing found;
  add_files(folder, {}, {}, found);
  std::vector<std::string> files;
  files.reserve(found.size());
  for (const auto& [order, file] : found) files.push_back(file);
  return files;
}

}  // namespace nodediff
