#pragma once

#include "engine/reference/oracle.h"
#include "engine/reference/settings.h"
#include "engine/search/program_trace.h"
#include "nodediff/result.h"

namespace nodediff {

/// For each input of the graph, the position among the run's arguments of the one that feeds it: by name, and else in
/// order, since an exporter drops those that are not used. Throws Error where there is none of its type and rank.
std::vector<int> arguments_for(const Graph& graph, const ProgramTrace::Run& run);

/// Holds a graph to the program that it was exported from, on each of its runs. `paths` has, by node, the dotted path
/// of the module that the exporter says it came from, or nothing. Gives all but label, spec and status.
CandidateResult check_export(const Graph& graph, const std::vector<std::string>& paths, const ProgramTrace& trace,
                             const Oracle& oracle, const CheckSettings& settings);

}  // namespace nodediff
