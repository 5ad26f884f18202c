#include "cli/outputs.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "driver/hunt/result.h"
#include "driver/options/table.h"
#include "driver/report/result_json.h"
#include "engine/platform/files.h"
#include "engine/platform/folders.h"
#include "engine/platform/streams.h"
#include "executors/spec.h"

namespace nodediff::cli {
namespace {

namespace fs = std::filesystem;

/// An existing file is of a report's kind if it has one of these extensions, or starts as such a report does.
struct ReportKind {
  std::string option;
  Words extensions;
  std::string start;
  /// JSON holds many kinds of thing, so a file of it must have this key at the top.
  std::string key;
};

const std::vector<ReportKind> kKinds{{"--json", {".json"}, "{", "status"},
                                     {"--netron", {".json"}, "{", "signature"},
                                     {"--html", {".html", ".htm"}, "<!DOCTYPE html>"},
                                     {"--junit", {".xml"}, "<?xml"},
                                     {"--markdown", {".md", ".markdown"}, "## nodediff"}};

/// Streams are appended to, and an empty file has nothing to lose.
bool would_be_replaced(const std::string& path) {
  std::error_code ignored;
  return path != "-" && descriptor_named(path) < 0 && fs::is_regular_file(path, ignored) &&
         !fs::is_empty(path, ignored);
}

std::optional<JsonValue> json_in(const std::string& path) try {
  return JsonValue::parse(MappedFile(path).contents(), path);
} catch (const Error&) {
  return std::nullopt;
}

bool is_of_kind(const std::string& path, const ReportKind& kind) {
  const bool by_name = std::ranges::count(kind.extensions, extension_of(path)) > 0;
  if (!by_name && !MappedFile(path).contents().starts_with(kind.start)) return false;
  if (kind.key.empty()) return true;
  const std::optional<JsonValue> json = json_in(path);
  return json ? json->is_object() && (*json)[kind.key] : by_name;
}

std::set<int> shards_in(const std::string& path) {
  const std::optional<JsonValue> json = json_in(path);
  std::optional<Shards> shards;
  if (json && hunt::is_hunt(*json)) shards = hunt::read_result(*json).shards;
  if (json && json->is_object() && (*json)["shards"]) shards = read_zoo(*json).shards;
  return shards ? std::set(shards->held.begin(), shards->held.end()) : std::set<int>();
}

}  // namespace

bool is_same_place(const std::string& first, const std::string& second) {
  return !first.empty() && !second.empty() &&
         fs::weakly_canonical(fs::absolute(first)) == fs::weakly_canonical(fs::absolute(second));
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
  require_writable(paths);
  ReportPaths copy = paths;
  for (const Option& report : options_of(copy) + netron_options(copy.netron)) {
    const auto kind = std::ranges::find(kKinds, report.name(), &ReportKind::option);
    for (const std::string& path : report.field.get()) {
      require_no_input(path, options);
      require(kind == kKinds.end() || !would_be_replaced(path) || is_of_kind(path, *kind),
              "{0}: {1} would overwrite this file, which is not such a report; is the name after {1} missing?", path,
              report.name());
    }
  }
}

void require_no_shard(const std::string& output, const Words& merged) {
  std::set<int> lost = would_be_replaced(output) ? shards_in(output) : std::set<int>();
  if (lost.empty()) return;
  for (const std::string& file : merged) {
    for (const int shard : shards_in(file)) lost.erase(shard);
  }
  if (lost.empty()) return;
  fail("{}: --json would overwrite the result of shard {}; is the name after --json missing?", output, *lost.begin());
}

}  // namespace nodediff::cli
