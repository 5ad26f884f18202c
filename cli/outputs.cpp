#include "cli/outputs.h"

#include <filesystem>
#include <set>

#include "driver/hunt/result.h"
#include "driver/report/result_json.h"
#include "engine/platform/files.h"
#include "engine/platform/streams.h"
#include "executors/spec.h"

namespace nodediff::cli {
namespace {

namespace fs = std::filesystem;

std::optional<JsonValue> json_in(const std::string& path) try {
  return JsonValue::parse(MappedFile(path).contents(), path);
} catch (const Error&) {
  return std::nullopt;
}

std::set<int> shards_in(const std::string& path) {
  const std::optional<JsonValue> json = json_in(path);
  std::optional<Shards> shards;
  if (json && hunt::is_hunt(*json)) shards = hunt::read_result(*json).shards;
  if (json && json->is_object() && (*json)["shards"]) shards = read_zoo(*json).shards;
  return shards ? std::set(shards->held.begin(), shards->held.end()) : std::set<int>();
}

}  // namespace

void require_no_report_at(const std::string& file, std::string_view what, const ReportPaths& paths) {
  const auto place = [](const std::string& path) { return fs::weakly_canonical(fs::absolute(path)); };
  for (const std::string& path : paths.all())
    require(path.empty() || file.empty() || place(path) != place(file), "{}: a report would overwrite {}", path, what);
}

void require_no_input(const std::string& output, const Options& options) {
  if (output.empty() || output == "-" || descriptor_named(output) >= 0) return;
  for (const Option& option : options) {
    const bool names_input = !option.names.starts_with('-') || option.has(Option::NamesFile | Option::NamesModel);
    if (!names_input && !option.has(Option::NamesExecutor)) continue;
    for (const std::string& value : option.field.get()) {
      const Spec spec = names_input ? Spec() : Spec::parse(value);
      for (const std::string& input : names_input ? Words{value} : Words{spec.get("dir"), spec.get("lib")}) {
        std::error_code missing;
        require(!fs::equivalent(input, output, missing),
                "{}: is an input ({}), so it is not overwritten; choose another name", output, option.name());
      }
    }
  }
}

void require_harmless(const ReportPaths& paths, const Options& options) {
  for (const std::string& path : paths.all()) require_no_input(path, options);
  require_writable(paths);
}

void require_no_shard(const std::string& output, const Words& merged) {
  std::set<int> lost = would_lose_contents(output) ? shards_in(output) : std::set<int>();
  if (lost.empty()) return;
  for (const std::string& file : merged) {
    for (const int shard : shards_in(file)) lost.erase(shard);
  }
  if (lost.empty()) return;
  fail("{}: --json would overwrite the result of shard {}; is the name after --json missing?", output, *lost.begin());
}

}  // namespace nodediff::cli
