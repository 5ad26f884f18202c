#pragma once

#include <cstdio>

#include "driver/options/request.h"
#include "nodediff/result.h"

namespace nodediff::torch {

/// One check of `nodediff.torch`: judges the traces that it sends, and has it run the parts of a wrong compiled
/// program. Throws Error for bad options or messages.
CheckResult run_session(const CheckRequest& request, std::FILE* from, std::FILE* to);

}  // namespace nodediff::torch
