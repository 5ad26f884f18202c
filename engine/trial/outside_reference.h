#pragma once

#include <memory>

#include "engine/evaluate/oracle.h"

namespace nodediff {

/// An oracle whose right values come from an executor, and whose budgets and shadows come from `budgets`.
std::unique_ptr<Oracle> outside_reference(Executor& values, const Oracle& budgets, const Graph& graph);

}  // namespace nodediff
