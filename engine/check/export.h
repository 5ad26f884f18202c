#pragma once

#include "engine/check/export_inputs.h"
#include "engine/evaluate/oracle.h"
#include "engine/evaluate/settings.h"
#include "engine/trial/ledger.h"
#include "nodediff/result.h"

namespace nodediff {

/// Holds a graph to the program that it was exported from, on each of its runs. `paths` has, by node, the dotted path
/// of the module that the exporter says it came from, or nothing.
Ledger check_export(const Graph& graph, const std::vector<std::string>& paths, const ProgramTrace& trace,
                    const Oracle& oracle, const CheckSettings& settings);

}  // namespace nodediff
