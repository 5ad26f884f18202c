#pragma once

#include <functional>

#include "cli/command.h"
#include "driver/options/table.h"

// What `zoo` and `gate` share.

namespace nodediff::cli {

/// Calls `run` with progress on standard error, writes the reports and gives the exit status.
int run_and_report(zoo::ZooRequest& request, const ReportPaths& paths,
                   const std::function<ZooResult(const zoo::ZooProgress&)>& run);

}  // namespace nodediff::cli
