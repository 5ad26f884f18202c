#pragma once

#include <set>
#include <utility>
#include <vector>

#include "engine/attribution/program_trace.h"

namespace nodediff {

/// Each is a size in one run, and what it is in another.
using SizeChanges = std::set<std::pair<double, double>>;

/// Of the arguments: their dimensions, and their numbers of elements.
SizeChanges size_changes(const ProgramTrace::Run& before, const ProgramTrace::Run& now);

/// What a number would be now, if it was made from a size as means, variances and attention's scales make theirs.
/// `tolerance` is relative.
std::vector<double> resized(double number, const SizeChanges& changes, double tolerance);

}  // namespace nodediff
