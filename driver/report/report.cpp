#include "driver/report/report.h"

#include <filesystem>
#include <set>

#include "driver/report/formats.h"
#include "driver/report/write_each.h"
#include "driver/report/zoo_summary.h"
#include "engine/platform/files.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

template <class Outcome, class MakeJunit>
void write_all(const Outcome& outcome, const ReportPaths& paths, const std::string& title, const MakeJunit& junit) {
  const std::string json = paths.json.empty() && paths.html.empty() ? "" : json_report(outcome);
  write_each({{paths.json, ReportFormat::Json, [&]() -> const std::string& { return json; }},
              {paths.html, ReportFormat::Html, [&] { return html_report(json, title); }},
              {paths.junit, ReportFormat::Junit, junit},
              {paths.markdown, ReportFormat::Markdown, [&] { return markdown_report(outcome); }},
              {paths.netron, ReportFormat::Netron, [&] { return netron_report(outcome); }}},
             [&] { return terminal_report(outcome, wants_colour()); });
}

}  // namespace

void require_writable(const ReportPaths& paths) {
  std::set<std::string> taken;
  using enum ReportFormat;
  for (const auto& [path, format] :
       {std::pair(paths.json, Json), std::pair(paths.html, Html), std::pair(paths.junit, Junit),
        std::pair(paths.markdown, Markdown), std::pair(paths.netron, Netron)}) {
    if (path.empty()) continue;
    require_writable(path);
    require_replaceable(path, format);
    const std::string place =
        path == "-" ? "standard output" : std::filesystem::absolute(path).lexically_normal().string();
    require(taken.insert(place).second, "two reports would go to {}; give each its own file", place);
  }
}

void write_reports(const CheckResult& result, const ReportPaths& paths) {
  const auto junit = [&] { return junit_report({.status = result.status, .models = {{.result = result}}}); };
  write_all(result, paths, status_word(result.status) + " " + result.model, junit);
}

void write_reports(const ZooResult& zoo, const ReportPaths& paths) {
  write_all(zoo, paths, status_word(zoo) + " " + totals_text(zoo), [&] { return junit_report(zoo); });
}

}  // namespace nodediff
