#pragma once

#include "driver/options/option.h"
#include "driver/report/report.h"

// What is checked of a command's outputs before its work starts. `options` are the command's own, once they are set.

namespace nodediff::cli {

/// Throws Error if a report would go to this file, which need not exist.
void require_no_report_at(const std::string& file, std::string_view what, const ReportPaths& paths);

/// Throws Error if the output is a file or folder that the command reads.
void require_no_input(const std::string& output, const Options& options);

/// Throws Error unless each report can be written, and would replace nothing but an unchanged report of its kind.
void require_harmless(const ReportPaths& paths, const Options& options);

/// Throws Error if the file holds the result of a shard that none of the `merged` results holds.
void require_no_shard(const std::string& output, const Words& merged);

}  // namespace nodediff::cli
