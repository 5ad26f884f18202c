#include <algorithm>
#include <filesystem>
#include <map>

#include "driver/report/escape.h"
#include "driver/zoo/zoo.h"
#include "engine/platform/folders.h"
#include "engine/support/random.h"
#include "engine/support/text.h"

namespace nodediff::zoo {
namespace {

namespace fs = std::filesystem;

bool is_data_set(const fs::path& path) { return path.filename().string().starts_with("test_data_set_"); }

/// `ancestors` are the real paths of the folders above, which a link may lead back to.
void add_models(const fs::path& folder, const fs::path& name, std::set<fs::path> ancestors,
                std::vector<std::string>& found) {
  std::error_code error;
  if (!ancestors.insert(fs::canonical(folder, error)).second) return;
  const bool test_folder = is_test_folder(folder);
  if (test_folder) found.push_back(name);
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry); entry.increment(error)) {
    const fs::path leaf = entry->path().filename();
    if (leaf.string().starts_with('.') || (test_folder && (leaf == "model.onnx" || is_data_set(leaf)))) continue;
    std::error_code broken_link;
    if (entry->is_directory(broken_link)) {
      add_models(entry->path(), name / leaf, ancestors, found);
    } else if (extension_of(leaf) == ".onnx" || extension_of(leaf) == ".onnxtxt") {
      found.push_back(name / leaf);
    }
  }
  require(!error, "{}: cannot be searched: {}", folder.string(), error.message());
}

/// Absolute, and without a final slash.
fs::path normal(const fs::path& path) {
  const fs::path whole = fs::absolute(path).lexically_normal();
  return whole.has_filename() ? whole : whole.parent_path();
}

Job job_of(const fs::path& model, std::string name, const fs::path& origin, const CheckRequest& shared) {
  Job job{.name = std::move(name), .origin = origin.filename(), .request = shared};
  job.request.model = model;
  job.request.inputs.many_models = true;
  return job;
}

std::vector<Job> jobs_in(const std::string& path, const ZooRequest& request, std::set<std::string>& searched) {
  const CheckRequest& shared = request.check;
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  require(!error, "{}: {}", path, error.message());
  const fs::path whole = normal(path);
  const bool suite = !fs::is_directory(status) && extension_of(whole) == ".toml";
  if (!suite && (!fs::is_directory(status) || is_test_folder(path))) {
    return {job_of(path, whole.filename(), whole.parent_path(), shared)};
  }
  searched.insert(valid_utf8(whole.filename().string()));
  if (suite) return read_suite(path, request);
  std::vector<Job> jobs;
  for (const std::string& name : find_models(path)) jobs.push_back(job_of(fs::path(path) / name, name, whole, shared));
  require(!jobs.empty(), "{}: holds no .onnx file", path);
  return jobs;
}

/// The model's name as a path that cannot leave the folder.
std::string repro_folder(const std::string& folder, const std::string& name) {
  fs::path path = folder;
  for (std::string part : split(name, '/')) {
    const auto awkward = [](unsigned char letter) {
      return std::isalnum(letter) == 0 && letter != '-' && letter != '.';
    };
    const std::string original = part;
    std::ranges::replace_if(part, awkward, '_');
    if (part.empty() || part.starts_with('.')) part.insert(0, "_");
    // Two names must not come out the same.
    if (part != original) part = text("{}-{:04x}", part.substr(0, 200), mix(0, original) & 0xffffU);
    path /= part;
  }
  return path;
}

}  // namespace

bool is_test_folder(const std::string& path) {
  std::error_code error;
  return fs::exists(fs::path(path) / "model.onnx", error) && std::ranges::any_of(names_in(path), is_data_set);
}

std::vector<std::string> find_models(const std::string& folder) {
  std::vector<std::string> found;
  add_models(folder, {}, {}, found);
  std::ranges::sort(found);
  return found;
}

Collection collect(const ZooRequest& request) {
  Collection collection;
  std::map<std::string, std::vector<std::pair<std::string, Job>>> by_name;
  std::set<fs::path> seen;
  for (const std::string& path : request.paths) {
    if (!path.empty() && !seen.insert(normal(path)).second) continue;
    for (Job& job : jobs_in(path, request, collection.searched)) {
      const std::string name = job.name;
      const bool from_suite = extension_of(path) == ".toml";
      const fs::path longer = from_suite ? fs::path(path) / name : fs::path(job.request.model).lexically_normal();
      by_name[name].emplace_back(longer, std::move(job));
    }
  }
  std::map<std::string, Job> sorted;
  for (auto& [name, namesakes] : by_name) {
    const auto same_model = [&](const auto& other) { return normal(other.first) == normal(namesakes[0].first); };
    if (std::ranges::all_of(namesakes, same_model)) namesakes.resize(1);
    for (auto& [longer, job] : namesakes) {
      job.name = valid_utf8(namesakes.size() > 1 ? longer : name);
      job.origin = valid_utf8(job.origin);
      if (!job.request.repro.empty()) job.request.repro = repro_folder(job.request.repro, job.name);
      require(sorted.emplace(job.name, job).second, "two models would be named '{}'; name them in a suite", job.name);
    }
  }
  for (auto& [name, job] : sorted) collection.jobs.push_back(std::move(job));
  return collection;
}

}  // namespace nodediff::zoo
