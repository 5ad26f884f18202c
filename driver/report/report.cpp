// Writes reports, and only over unchanged ones. A report travels alone, so what shows that lies within it.
#include "driver/report/report.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "driver/hunt/result.h"
#include "driver/mix/mix.h"
#include "driver/report/formats.h"
#include "driver/report/result_json.h"
#include "driver/report/zoo_summary.h"
#include "engine/platform/files.h"
#include "engine/platform/system.h"
#include "engine/support/digest.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

struct ReportFormat {
  std::string_view option;
  /// What such a report starts with and holds, in every release.
  std::string_view start;
  std::string_view mark;
  /// Then a last comment holds the digest of the rest.
  bool has_comments = true;
};

constexpr ReportFormat kTerminal{.has_comments = false};
constexpr ReportFormat kJson{"--json", "{", "\"schema\"", false};
constexpr ReportFormat kHtml{"--html", "<!DOCTYPE html>", "\n<title>nodediff: "};
constexpr ReportFormat kJunit{"--junit", "<?xml", "\n<testsuites name=\"nodediff\""};
constexpr ReportFormat kMarkdown{"--markdown", "## nodediff: ", ""};
constexpr ReportFormat kNetron{"--netron", "{\n \"signature\": \"netron:attachment\",\n \"schema\":", "", false};

struct ReportFile {
  std::string path;
  const ReportFormat* format;
  std::function<std::string()> render;
};

/// Those that were asked for.
std::vector<ReportFile> files_of(const ReportPaths& paths, const Renderers& renderers = {}) {
  std::vector<ReportFile> files{
      {paths.json, &kJson, renderers.json},
      {paths.html, &kHtml, [renderers] { return html_report(renderers.json(), renderers.title); }},
      {paths.junit, &kJunit, renderers.junit},
      {paths.markdown, &kMarkdown, renderers.markdown},
      {paths.netron, &kNetron, renderers.netron}};
  std::erase_if(files, [](const ReportFile& file) { return file.path.empty(); });
  return files;
}

constexpr std::string_view kDigestComment = "\n<!-- nodediff digest ";

std::string comment_for(std::string_view report) { return text("{}{} -->\n", kDigestComment, digest(report)); }

/// The result as this release writes it. Nothing for any other JSON.
std::optional<std::string> rewritten(const JsonValue& json) try {
  if (hunt::is_hunt(json)) return json_report(hunt::read_result(json));
  if (mix_precision::is_mix(json)) return json_report(mix_precision::read_result(json));
  return json["models"] ? json_report(read_zoo(json)) : json_report(read_result(json));
} catch (const Error&) {
  return std::nullopt;
}

bool has_no_more_fields(const JsonValue& json, const JsonValue& other) {
  if (json.is_object()) {
    return other.is_object() && std::ranges::all_of(json.members(), [&](const auto& member) {
             return has_no_more_fields(member.second, other[member.first]);
           });
  }
  if (json.is_list()) return other.is_list() && std::ranges::equal(json.items(), other.items(), has_no_more_fields);
  return !json || other;
}

enum class Contents { Foreign, Changed, Report };

/// JSON has no comments, so a result counts as changed if it holds a field that nodediff would not write.
Contents examine_result(std::string_view contents) try {
  const JsonValue json = JsonValue::parse(contents);
  const std::optional<std::string> again = rewritten(json);
  if (!again) return Contents::Foreign;
  return has_no_more_fields(json, JsonValue::parse(*again)) ? Contents::Report : Contents::Changed;
} catch (const Error&) {
  return Contents::Foreign;
}

Contents examine(std::string_view contents, const ReportFormat& format) {
  if (!contents.starts_with(format.start) || contents.find(format.mark) == std::string_view::npos)
    return Contents::Foreign;
  if (&format == &kJson) return examine_result(contents);
  // One from standard output, or from an earlier release, has no digest.
  const std::size_t end = contents.find(kDigestComment);
  const bool changed = end != std::string_view::npos && contents.substr(end) != comment_for(contents.substr(0, end));
  return changed ? Contents::Changed : Contents::Report;
}

/// Throws Error if writing there would lose anything but an unchanged report of this format.
void require_replaceable(const std::string& path, const ReportFormat& format) {
  if (!would_lose_contents(path)) return;
  const Contents contents = examine(MappedFile(path).contents(), format);
  require(contents != Contents::Foreign,
          "{0}: {1} would overwrite this file, which is not such a report; is the name after {1} missing?", path,
          format.option);
  require(contents != Contents::Changed,
          "{}: this report was changed since nodediff wrote it, so {} does not replace it; remove it or choose another "
          "name",
          path, format.option);
}

template <class Outcome>
Renderers renderers_of(const Outcome& outcome, std::string title, std::function<std::string()> junit) {
  return {[&](bool colour) { return terminal_report(outcome, colour); },
          [&] { return json_report(outcome); },
          std::move(title),
          std::move(junit),
          [&] { return markdown_report(outcome); },
          [&] { return netron_report(outcome); }};
}

}  // namespace

bool would_lose_contents(const std::string& path) {
  std::error_code ignored;
  return !is_stream(path) && std::filesystem::is_regular_file(path, ignored) &&
         !std::filesystem::is_empty(path, ignored);
}

void require_writable(const ReportPaths& paths) {
  std::set<std::string> taken;
  for (const auto& [path, format, render] : files_of(paths)) {
    require_writable(path);
    require_replaceable(path, *format);
    const std::string place =
        path == "-" ? "standard output" : std::filesystem::absolute(path).lexically_normal().string();
    require(taken.insert(place).second, "two reports would go to {}; give each its own file", place);
  }
}

void write_reports(const Renderers& renderers, const ReportPaths& paths) {
  std::vector<ReportFile> files = files_of(paths, renderers);
  // Standard output comes last, so that the files are there even if its reader has gone.
  const bool is_printed =
      !std::ranges::stable_partition(files, [](const auto& file) { return file.path != "-"; }).empty();
  const bool colour = is_smart_terminal(stdout) && environment_variable("NO_COLOR").empty();
  if (!is_printed) files.push_back({"-", &kTerminal, [&] { return renderers.terminal(colour); }});
  std::vector<std::string> failures;
  for (const auto& [path, format, render] : files) {
    try {
      require_replaceable(path, *format);
      std::string report = render();
      if (format->has_comments && !is_stream(path)) report += comment_for(report);
      write_file(path, report);
    } catch (const Error& error) {
      failures.emplace_back(error.what());
    }
  }
  if (!failures.empty()) throw Error(join(failures, "; "));
}

void write_reports(const CheckResult& result, const ReportPaths& paths) {
  const auto junit = [&] { return junit_report({.status = result.status, .models = {{.result = result}}}); };
  write_reports(renderers_of(result, status_word(result.status) + " " + result.model, junit), paths);
}

void write_reports(const ZooResult& zoo, const ReportPaths& paths) {
  write_reports(renderers_of(zoo, status_word(zoo) + " " + totals_text(zoo), [&] { return junit_report(zoo); }), paths);
}

}  // namespace nodediff
