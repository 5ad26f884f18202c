#include "driver/report/write_each.h"

#include "engine/platform/files.h"
#include "engine/support/text.h"

namespace nodediff {

void write_each(const std::vector<ReportFile>& reports, const std::function<std::string()>& verdict) {
  std::vector<std::string> failures;
  const auto write = [&](const ReportFile& report) {
    try {
      require_replaceable(report.path, report.format);
      write_file(report.path,
                 is_stream(report.path) ? report.contents() : with_digest(report.contents(), report.format));
    } catch (const Error& error) {
      failures.emplace_back(error.what());
    }
  };
  // The files come first, so that they are there even if the reader of standard output has gone.
  ReportFile printed{.path = "-", .contents = verdict};
  for (const ReportFile& report : reports) {
    if (report.path == "-") {
      printed = report;
    } else if (!report.path.empty()) {
      write(report);
    }
  }
  write(printed);
  if (!failures.empty()) throw Error(join(failures, "; "));
}

}  // namespace nodediff
