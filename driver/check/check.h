#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "driver/candidates/stoppable.h"
#include "driver/options/request.h"
#include "nodediff/result.h"

namespace nodediff {

using Progress = std::function<void(std::string_view stage, std::int64_t done, std::int64_t total)>;

/// The main job. Throws Error for bad usage or input. An executor that cannot run makes its result inconclusive.
/// `stop` ends it as Ctrl-C and the request's time do.
CheckResult run_check(const CheckRequest& request, const Progress& progress = {}, const Stop& stop = {});

}  // namespace nodediff
