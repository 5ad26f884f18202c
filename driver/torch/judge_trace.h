#pragma once

#include "driver/options/request.h"
#include "driver/torch/messages.h"
#include "engine/evaluate/oracle.h"
#include "engine/search/reduce.h"
#include "engine/trial/ledger.h"

namespace nodediff::torch {

/// Judges the outputs of one trace. The ledger's nodes are the trace's calls.
Ledger judge_trace(const Message& trace, const CheckRequest& request, const Oracle& oracle);

/// Lays a finding on these calls of the trace, which the ledger lists.
void lay_on(const Items& calls, const JsonValue& trace, Finding finding, Ledger& ledger);

}  // namespace nodediff::torch
