#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "driver/report/zoo_result.h"

namespace nodediff {

/// One test case per model and candidate.
std::string junit_report(const ZooResult& zoo);

/// Short enough for a comment on a pull request.
std::string markdown_report(const CheckResult& result);
std::string markdown_report(const ZooResult& zoo);

/// The first row is the heading. Nothing is written for a heading alone.
std::string markdown_table(const std::vector<std::vector<std::string>>& rows);
/// "- topic: message" for each of the first few.
std::string markdown_list(std::string_view topic, const std::vector<std::string>& messages);

/// An attachment that Netron shows on the model's graph.
std::string netron_report(const CheckResult& result);
/// Throws Error unless it holds just one model.
std::string netron_report(const ZooResult& zoo);

/// One page, with its script and style, that shows this JSON report of a check, a zoo, a gate or a hunt.
std::string html_report(std::string_view json, std::string_view title);

/// How one kind of result is shown. Only the formats that are asked for must be set.
struct Renderers {
  std::function<std::string(bool colour)> terminal;
  std::function<std::string()> json;
  /// Of the page, which shows the JSON.
  std::string title;
  std::function<std::string()> junit;
  std::function<std::string()> markdown;
  std::function<std::string()> netron;
};

/// Writes each report, then prints the terminal's unless a report took standard output. One that cannot be written
/// stops none of the rest; the Error that names them all comes last.
void write_reports(const Renderers& renderers, const ReportPaths& paths);

}  // namespace nodediff
