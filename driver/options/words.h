#pragma once

#include "driver/options/request.h"

namespace nodediff {

/// The options that a reproducer's command must repeat: each name, and then its value unless it is a flag.
std::vector<std::string> reproducer_options(CheckRequest request);

/// A request as it goes to a worker, and back. The traits of Option in `leave_out` say which rows do not go.
std::string encode(CheckRequest request, unsigned leave_out = 0);
CheckRequest decode(std::string_view bytes);

}  // namespace nodediff
