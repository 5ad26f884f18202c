#pragma once

#include "engine/attribution/program_trace.h"
#include "engine/evaluate/reference.h"
#include "engine/pairing/by_value.h"
#include "nodediff/result.h"

namespace nodediff {

/// Lays the findings of one run on the modules and lines of the program.
struct ModuleAttribution {
  const Structure& structure;
  const Oracle& oracle;
  const ProgramTrace& trace;
  const ProgramTrace::Run& run;
  const Observations& observed;
  const PairingPriors& priors;
  const Matches& matches;
  /// By node, the module that the exporter says it came from, or -1.
  const std::vector<int>& scopes;
  /// A run that had no finding, if there was one.
  const ProgramTrace::Run* right_run = nullptr;

  /// A folded bias is the difference of terms as large as the tensor's values. The graph shows only what is left of
  /// them, so its budget lacks their rounding.
  bool is_rounding_of_a_fold(const Finding& finding, ValueId wrong) const;
  /// Gives a finding its module and line. The reference holds the values that the stretch was fed.
  void place(Finding& finding, const Window& stretch, Reference& reference) const;
};

/// The module that each dotted path names, or -1. The outermost is ".", and all may start with the names of wrappers.
std::vector<int> modules_named(const ProgramTrace& trace, const std::vector<std::string>& paths);

}  // namespace nodediff
