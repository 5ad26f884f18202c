#pragma once

#include <string>
#include <string_view>

#include "nodediff/result.h"

namespace nodediff {

/// Where reports go. An empty path asks for none, and "-" is standard output.
struct ReportPaths {
  std::string json;
  std::string html;
  std::string junit;
  std::string markdown;
  /// Only for one model.
  std::string netron;

  std::vector<std::string> all() const { return {json, html, junit, markdown, netron}; }
};

/// Throws Error if a report could not be written, or two would go to one place. Call it before the work starts.
void require_writable(const ReportPaths& paths);

/// False for a stream, which is appended to, and for a file that is missing or empty.
bool would_lose_contents(const std::string& path);

/// Writes the reports that were asked for, and prints the terminal report unless one of them took standard output.
void write_reports(const CheckResult& result, const ReportPaths& paths);

/// The answer first, on about one screen.
std::string terminal_report(const CheckResult& result, bool colour = false);

/// Strict JSON of the current schema, the same on each run.
std::string json_report(const CheckResult& result);

/// Reads what json_report wrote. Throws Error, naming `source`, for anything else and for a newer schema.
CheckResult parse_json_report(std::string_view json, std::string_view source);

/// 0 for Pass, 1 for Diverged, 2 for Error, 3 for Inconclusive.
int exit_status(Status status);

/// Text from a model or an executor, with control characters and invalid UTF-8 escaped, so that it is safe to print.
std::string printable(std::string_view text);

/// The names that the JSON report uses.
std::string_view name_of(Status status);
std::string_view name_of(Verdict verdict);
std::string_view name_of(FindingKind kind);
std::string_view name_of(Scope scope);

}  // namespace nodediff
