#pragma once

#include <string>

#include "cli/command.h"
#include "driver/request.h"

// The groups of options that several commands share.

namespace nodediff::cli {

/// --inputs, --dim, --shape, --range and --seed
void add_input_options(Options& options, InputRequest& request);
/// --candidate, --reference, --samples, the tolerances, --allow, --quick, --allow-unchecked and --inject
void add_check_options(Options& options, CheckRequest& request);
/// --threads, --memory and --timeout
void add_limit_options(Options& options, int& threads, std::size_t& memory, double& timeout);
void add_limit_options(Options& options, CheckRequest& request);

/// Where reports go. "-" is standard output.
struct OutputPaths {
  std::string json;
  std::string html;
  std::string junit;
  std::string markdown;

  /// Throws Error if one cannot be written, or if two are the same. Call it before the work starts.
  void require_writable() const;
  /// Standard output then carries nothing else.
  bool takes_standard_output() const;
};

/// --json, --html, --junit and --markdown
void add_output_options(Options& options, OutputPaths& paths);

}  // namespace nodediff::cli
