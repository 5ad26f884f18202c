#pragma once

#include <memory>

#include "engine/evaluate/oracle.h"
#include "nodediff/executor.h"

namespace nodediff::cpu {

/// The float64 reference, as the source of right values and budgets.
const Oracle& oracle();

/// The same as a candidate: each node in float64, rounded once to its declared type.
std::unique_ptr<Executor> make_executor();

}  // namespace nodediff::cpu
