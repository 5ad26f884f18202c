#pragma once

#include "driver/gate/gate.h"
#include "driver/options/option.h"
#include "driver/report/report.h"

// The options that commands share, each bound to its member of the request.

namespace nodediff {

/// The command line, suites, workers, saved results and reproducers all go by these rows.
Options options_of(CheckRequest& request);
Options options_of(ReportPaths& paths);
/// For the commands that report on one model.
Options netron_options(std::string& path);
/// These include the rows of the request within.
Options options_of(zoo::ZooRequest& request);
Options options_of(zoo::GateRequest& request);

/// The options, and the members that the program fills in: all that a worker needs.
Options members_of(CheckRequest& request);

}  // namespace nodediff
