#pragma once

#include <optional>

#include "engine/attribution/program_trace.h"
#include "engine/evaluate/oracle.h"

// Which of a program's arguments each input of its export stands for.

namespace nodediff {

/// For each input of the graph, a position among the arguments of a run.
using ArgumentOrder = std::vector<int>;

/// By name, and else in order, since an exporter drops those that are not used. Throws Error where there is none of an
/// input's type and rank.
ArgumentOrder arguments_for(const Graph& graph, const ProgramTrace::Run& run);

struct Reordering {
  ArgumentOrder feeds;
  /// It is the order of the arguments, so only the inputs' names are amiss.
  bool in_order = false;
};

/// Another way to feed the graph, on which its outputs come clearly nearer to the run's results.
std::optional<Reordering> better_feeds(const Graph& graph, const Oracle& oracle, const ProgramTrace::Run& run,
                                       const ArgumentOrder& feeds);

/// The inputs whose names belong to other arguments than they are fed, or that `usual` feeds otherwise, in words.
std::vector<std::string> swapped_inputs(const Graph& graph, const ProgramTrace::Run& run, const ArgumentOrder& usual,
                                        const ArgumentOrder& feeds);

}  // namespace nodediff
