#include "driver/zoo/store.h"

#include <filesystem>

#include "driver/options/table.h"
#include "driver/options/words.h"
#include "driver/report/report.h"
#include "engine/platform/files.h"
#include "engine/platform/folders.h"
#include "engine/platform/system.h"
#include "engine/support/digest.h"
#include "engine/support/text.h"
#include "executors/spec.h"
#include "importers/onnx/external_files.h"
#include "importers/tensors/save.h"

namespace nodediff::zoo {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::days kKept{14};

std::string cache_folder() {
  for (const auto& [variable, below] :
       {std::pair{"NODEDIFF_CACHE", "."}, {"XDG_CACHE_HOME", "nodediff"}, {"HOME", ".cache/nodediff"}}) {
    const std::string value = environment_variable(variable);
    if (!value.empty()) return (fs::path(value) / below / "results").lexically_normal();
  }
  return ".nodediff/results";
}

void remove_old_runs(const fs::path& parent) {
  for (const std::string& run : names_in(parent)) {
    std::error_code error;
    const auto written = fs::last_write_time(parent / run, error);
    if (!error && run.starts_with("run-") && fs::file_time_type::clock::now() - written > kKept) {
      fs::remove_all(parent / run, error);
    }
  }
}

/// A file that cannot be read has contents too: the check will then report it.
std::string contents_of_file(const std::string& path) {
  try {
    return digest(MappedFile(path).contents());
  } catch (const Error&) {
    return "none";
  }
}

/// A file, or a folder and all under it.
std::string contents_of(const std::string& path) try {
  std::error_code missing;
  if (!fs::is_directory(path, missing)) return contents_of_file(path);
  std::string listing;
  for (const std::string& name : files_under(path)) {
    const fs::path file = fs::path(path) / name;
    listing += text("{}/{}/", name, fs::is_regular_file(file, missing) ? contents_of_file(file) : "");
  }
  return digest(listing);
} catch (const Error&) {
  return "none";
}

std::string contents_of_model(const fs::path& path) {
  std::error_code missing;
  if (fs::is_directory(path, missing)) {
    std::string contents = contents_of_model(path / "model.onnx");
    for (const std::string& name : names_in(path)) {
      if (name.starts_with("test_data_set_")) contents += name + contents_of(path / name);
      if (is_test_data_name(name)) contents += name;
    }
    return contents;
  }
  try {
    const MappedFile file(path);
    std::string contents = digest(file.contents());
    for (const std::string& name : external_files(file.contents()))
      contents += contents_of_file(path.parent_path() / name);
    return contents;
  } catch (const Error&) {
    return "none";
  }
}

/// Each path and the digest of its contents, each ended by a zero byte.
std::string listing_of(const std::vector<std::string>& files) {
  std::string listing;
  for (const std::string& file : files) listing += file + '\0' + contents_of_file(file) + '\0';
  return listing;
}

}  // namespace

Store::Store(const std::string& parent, std::string_view identity, bool resume)
    : folder_(fs::path(parent.empty() ? cache_folder() : parent) / ("run-" + digest(identity).substr(0, 16))) {
  if (parent.empty()) {
    remove_old_runs(cache_folder());
  } else {
    require_writable(parent, true);
  }
  // What an earlier run left must not be taken for this run's when it is resumed.
  std::error_code ignored;
  if (!resume) fs::remove_all(folder_, ignored);
  const fs::path libraries = library_folder();
  for (const std::string& name : names_in(libraries)) {
    if (name.starts_with("libnodediff") && !fs::is_symlink(libraries / name))
      program_ += contents_of_file(libraries / name);
  }
}

std::string Store::contents_of_executor(const std::string& spec) {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = executors_.find(spec); known != executors_.end()) return known->second;
  }
  std::string contents;
  const Spec parsed = Spec::parse(spec);
  for (const std::string& path : parsed.paths()) {
    std::error_code missing;
    if (fs::is_regular_file(path, missing) || path == parsed.get("dir")) contents += contents_of(path);
  }
  const std::scoped_lock lock(mutex_);
  return executors_[spec] = contents;
}

std::string Store::key_of(CheckRequest request, std::string_view versions) {
  Words parts{program_, encode(request, Option::Limit), std::string(versions)};
  for (const Option& option : members_of(request)) {
    for (const std::string& value : option.field.get()) {
      if (option.has(Option::NamesFile)) parts.push_back(contents_of(value));
      if (option.has(Option::NamesModel)) parts.push_back(contents_of_model(value));
      if (option.has(Option::NamesExecutor)) parts.push_back(contents_of_executor(value));
    }
  }
  return digest(join(parts, "\n"));
}

std::optional<CheckResult> Store::load(const std::string& key) const {
  const std::string path = text("{}/{}.json", folder_, key);
  try {
    const std::string listing = read_text(text("{}/{}.files", folder_, key));
    const Words words = split(listing, '\0');
    Words files;
    for (std::size_t i = 0; i + 1 < words.size(); i += 2) files.push_back(words[i]);
    if (listing_of(files) != listing) return std::nullopt;
    return parse_json_report(read_text(path), path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Store::save(const std::string& key, const CheckResult& result, const std::vector<std::string>& files) {
  try {
    // A new result must never be found beside the old listing.
    std::error_code ignored;
    fs::remove(text("{}/{}.files", folder_, key), ignored);
    write_file(text("{}/{}.json", folder_, key), json_report(result));
    write_file(text("{}/{}.files", folder_, key), listing_of(files));
  } catch (const Error& error) {
    const std::scoped_lock lock(mutex_);
    problem_ = error.what();
  }
}

std::string Store::problem() {
  const std::scoped_lock lock(mutex_);
  return problem_;
}

}  // namespace nodediff::zoo
