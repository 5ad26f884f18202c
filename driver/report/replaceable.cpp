#include "driver/report/replaceable.h"

#include <algorithm>
#include <filesystem>

#include "driver/hunt/result.h"
#include "driver/mix/mix.h"
#include "driver/report/result_json.h"
#include "engine/platform/files.h"
#include "engine/support/digest.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// What a report of a format starts with and holds, in every release.
struct Signature {
  ReportFormat format;
  std::string_view option;
  std::string_view start;
  std::string_view mark;
};

constexpr Signature kSignatures[]{
    {ReportFormat::Json, "--json", "{", "\"schema\""},
    {ReportFormat::Netron, "--netron", "{\n \"signature\": \"netron:attachment\",\n \"schema\":", ""},
    {ReportFormat::Html, "--html", "<!DOCTYPE html>", "\n<title>nodediff: "},
    {ReportFormat::Junit, "--junit", "<?xml", "\n<testsuites name=\"nodediff\""},
    {ReportFormat::Markdown, "--markdown", "## nodediff: ", ""}};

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

Contents examine(std::string_view contents, const Signature& signature) {
  if (!contents.starts_with(signature.start) || contents.find(signature.mark) == std::string_view::npos)
    return Contents::Foreign;
  if (signature.format == ReportFormat::Json) return examine_result(contents);
  // One from standard output, or from an earlier release, has no digest.
  const std::size_t end = contents.find(kDigestComment);
  const bool changed = end != std::string_view::npos && contents.substr(end) != comment_for(contents.substr(0, end));
  return changed ? Contents::Changed : Contents::Report;
}

}  // namespace

std::string with_digest(std::string report, ReportFormat format) {
  if (format != ReportFormat::Json && format != ReportFormat::Netron) report += comment_for(report);
  return report;
}

bool would_lose_contents(const std::string& path) {
  std::error_code ignored;
  return !is_stream(path) && std::filesystem::is_regular_file(path, ignored) &&
         !std::filesystem::is_empty(path, ignored);
}

void require_replaceable(const std::string& path, ReportFormat format) {
  if (!would_lose_contents(path)) return;
  const Signature& signature = *std::ranges::find(kSignatures, format, &Signature::format);
  const Contents contents = examine(MappedFile(path).contents(), signature);
  require(contents != Contents::Foreign,
          "{0}: {1} would overwrite this file, which is not such a report; is the name after {1} missing?", path,
          signature.option);
  require(contents != Contents::Changed,
          "{}: this report was changed since nodediff wrote it, so {} does not replace it; remove it or choose another "
          "name",
          path, signature.option);
}

}  // namespace nodediff
