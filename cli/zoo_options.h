#pragma once

#include <functional>

#include "cli/command.h"
#include "driver/zoo/zoo.h"

// What `zoo` and `gate` share.

namespace nodediff::cli {

void add_zoo_options(Options& options, zoo::ZooRequest& request, ReportPaths& paths);

/// Calls `run` with progress on standard error, writes the reports and gives the exit status.
int run_and_report(zoo::ZooRequest& request, const ReportPaths& paths,
                   const std::function<ZooResult(const zoo::ZooProgress&)>& run);

}  // namespace nodediff::cli
