#include "driver/report/report.h"

#include <filesystem>
#include <set>

#include "engine/support/files.h"
#include "engine/support/text.h"

namespace nodediff {

void require_writable(const ReportPaths& paths) {
  std::set<std::string> taken;
  for (const std::string& path : {paths.json, paths.html, paths.junit, paths.markdown}) {
    if (path.empty()) continue;
    require_writable(path);
    const std::string place =
        path == "-" ? "standard output" : std::filesystem::absolute(path).lexically_normal().string();
    require(taken.insert(place).second, "two reports would go to {}; give each its own file", place);
  }
}

void write_reports(const CheckResult& result, const ReportPaths& paths) {
  if (paths.json != "-") write_file("-", terminal_report(result, wants_colour()));
  if (!paths.json.empty()) write_file(paths.json, json_report(result));
}

}  // namespace nodediff
