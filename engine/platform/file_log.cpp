#include "engine/platform/file_log.h"

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>

namespace nodediff {
namespace {

std::mutex mutex;
/// Whether each was there when it was noted.
std::optional<std::map<std::string, bool>> noted;

bool is_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

}  // namespace

FileLog::FileLog() {
  const std::scoped_lock lock(mutex);
  noted.emplace();
}

FileLog::~FileLog() {
  const std::scoped_lock lock(mutex);
  noted.reset();
}

std::set<std::string> FileLog::files() const {
  const std::scoped_lock lock(mutex);
  std::set<std::string> files;
  for (const auto& [path, was_there] : *noted) {
    if (!was_there || is_file(path)) files.insert(path);
  }
  return files;
}

void note_file(const std::string& path) {
  const std::scoped_lock lock(mutex);
  if (noted) noted->emplace(path, is_file(path));
}

bool look_for_file(const std::string& path) {
  note_file(path);
  return is_file(path);
}

}  // namespace nodediff
