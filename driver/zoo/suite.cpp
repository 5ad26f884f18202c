#include <algorithm>
#include <filesystem>

#include "driver/options/table.h"
#include "driver/options/toml.h"
#include "driver/zoo/zoo.h"
#include "executors/spec.h"

namespace nodediff::zoo {
namespace {

namespace fs = std::filesystem;

constexpr int kSuiteVersion = 1;

Words words_in(const TomlValue& list) {
  Words words;
  for (const TomlValue& item : list.items()) words.push_back(item.word());
  return words;
}

/// An option's value as it would be typed, with its paths made relative to the suite's folder.
Words words_for(const Option& option, const TomlValue& entry, const fs::path& folder) {
  using enum Field::Form;
  const Field& field = option.field;
  if (field.form == Flag) {
    entry.expect(entry.kind == TomlValue::Kind::Boolean, "be true or false");
    return Words(entry.value == "true" ? 1 : 0);
  }
  Words words = field.form == List ? words_in(entry) : field.form == Single ? Words{entry.word()} : Words();
  if (field.form == Pairs) {
    for (const TomlValue& pair : entry.members())
      words.push_back(pair.key + "=" + join(words_in(pair), field.separator));
  }
  entry.expect(!words.empty() || !option.has(Option::NamesExecutor), "name at least one executor");
  for (std::string& word : words) {
    if (option.has(Option::NamesFile | Option::NamesModel)) word = folder / word;
    if (option.has(Option::NamesExecutor)) word = Spec::parse(word).relative_to(folder).to_string();
  }
  return words;
}

/// Reads a table that may hold the keys of options, `accept`, and those `known`.
void read_options(const TomlValue& table, const fs::path& folder, Words known, Job& job) {
  Options options = options_of(job.request);
  std::erase_if(options, [](const Option& option) { return option.key.empty(); });
  for (const Option& option : options) known.push_back(option.key);
  known.emplace_back("accept");
  for (const TomlValue& entry : table.members(known)) {
    if (const auto option = std::ranges::find(options, entry.key, &Option::key); option != options.end()) {
      option->field.set(words_for(*option, entry, folder), text("{}: '{}'", entry.place, entry.key));
    } else if (entry.key == "accept") {
      for (const TomlValue& item : entry.items()) job.accept.push_back(read_acceptance(item));
    }
  }
}

/// One job, or one for each model in a folder.
std::vector<Job> read_model(const TomlValue& table, const fs::path& folder, Job job) {
  // Where every name is this model's own, one that it lacks is a mistake.
  const CheckRequest& request = job.request;
  job.request.inputs.many_models = !request.inputs.dims.empty() || !request.inputs.shapes.empty() ||
                                   !request.inputs.ranges.empty() || !request.inject.empty() || !request.config.empty();
  read_options(table, folder, {"path", "name"}, job);
  const TomlValue* path = table.find("path");
  table.expect(path != nullptr, "have a 'path'");
  job.request.model = folder / path->string();
  if (const TomlValue* name = table.find("name")) job.name = name->string();
  fs::path written = fs::path(path->string()).lexically_normal();
  if (!written.has_filename()) written = written.parent_path();
  if (job.name.empty()) job.name = written.is_absolute() ? written.filename() : written;
  std::error_code missing;
  if (!fs::is_directory(job.request.model, missing) || is_test_folder(job.request.model)) return {job};
  job.request.inputs.many_models = true;
  std::vector<Job> jobs;
  for (const std::string& name : find_models(job.request.model)) {
    jobs.push_back(job);
    jobs.back().name = (fs::path(job.name) / name).lexically_normal();
    jobs.back().request.model = fs::path(job.request.model) / name;
  }
  table.expect(!jobs.empty(), text("have a 'path' with models, and {} holds no .onnx file", job.request.model));
  return jobs;
}

}  // namespace

std::vector<Job> read_suite(const std::string& path, const ZooRequest& request) {
  const TomlValue root = TomlValue::read(path, "version", kSuiteVersion);
  const fs::path folder = fs::path(path).parent_path();
  Job defaults{.origin = fs::path(path).filename(), .request = request.check};
  std::vector<TomlValue> models;
  for (const TomlValue& entry : root.members({"version", "defaults", "model"})) {
    if (entry.key == "model") models = entry.items();
    if (entry.key == "defaults") read_options(entry, folder, {}, defaults);
  }
  require(!models.empty(), "{}: has no [[model]]", path);
  CheckRequest shared = request.check;
  Options overruled = options_of(defaults.request);
  for (const Option& option : options_of(shared)) {
    const std::string name = option.name();
    if (std::ranges::count(request.given, name) > 0) named(overruled, name).field.set(option.field.get(), name);
  }

  std::vector<Job> jobs;
  std::set<std::string> names;
  for (const TomlValue& model : models) {
    for (Job& job : read_model(model, folder, defaults)) {
      model.expect(names.insert(job.name).second, text("have a 'name' of its own, as '{}' is taken", job.name));
      jobs.push_back(std::move(job));
    }
  }
  return jobs;
}

}  // namespace nodediff::zoo
