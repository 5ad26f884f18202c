#pragma once

#include <functional>
#include <string>
#include <vector>

#include "driver/report/replaceable.h"

namespace nodediff {

struct ReportFile {
  /// Empty if it was not asked for, and "-" for standard output.
  std::string path;
  ReportFormat format = ReportFormat::Json;
  std::function<std::string()> contents;
};

/// Writes each report, then prints `verdict` unless a report took standard output. One that cannot be written stops
/// none of the rest; the Error that names them all comes last.
void write_each(const std::vector<ReportFile>& reports, const std::function<std::string()>& verdict);

}  // namespace nodediff
