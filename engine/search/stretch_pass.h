#pragma once

#include "engine/trial/copy.h"
#include "engine/trial/ledger.h"

namespace nodediff {

/// What the node pass is for an executor: runs each stretch of a converted copy on the reference's values. Pairs that
/// turn out to mean something else are dropped.
void run_stretch_pass(const Context& context, Copy& copy, Ledger& ledger);

}  // namespace nodediff
