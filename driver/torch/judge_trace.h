#pragma once

#include "driver/options/request.h"
#include "driver/torch/messages.h"
#include "engine/search/reduce.h"
#include "nodediff/result.h"

namespace nodediff::torch {

/// Judges the outputs of one trace. The result's nodes are the trace's calls.
CandidateResult judge_trace(const Message& trace, const CheckRequest& request);

/// Lays a finding on these calls of the trace, which `result` lists.
void lay_on(const Items& calls, const JsonValue& trace, Finding& finding, CandidateResult& result);

}  // namespace nodediff::torch
