#pragma once

#include "cli/command.h"
#include "driver/report/report.h"
#include "driver/request.h"

// The groups of options that several commands share.

namespace nodediff::cli {

/// --inputs, --dim, --shape, --range and --seed
void add_input_options(Options& options, InputRequest& request);
/// --atol and --rtol
void add_tolerance_options(Options& options, std::optional<double>& atol, std::optional<double>& rtol);
/// --candidate, --reference, --samples, the tolerances, --allow, --quick, --allow-unchecked and --inject
void add_check_options(Options& options, CheckRequest& request);
/// --threads, --memory and --timeout
void add_limit_options(Options& options, int& threads, std::size_t& memory, double& timeout,
                       const std::string& timeout_help = "How long one run of an executor may take");
void add_limit_options(Options& options, CheckRequest& request);

/// --json, --html, --junit and --markdown
void add_output_options(Options& options, ReportPaths& paths);

}  // namespace nodediff::cli
