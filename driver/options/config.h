#pragma once

#include <string>

#include "driver/options/acceptance.h"
#include "driver/options/request.h"
#include "engine/evaluate/settings.h"

namespace nodediff {

/// What the options and the --config file say of how to judge this graph. Throws Error, suggesting the nearest, for
/// an unknown key, operator, node or arithmetic.
CheckSettings settings_of(const CheckRequest& request, const Graph& graph);

/// The config's `accept` entries.
std::vector<Acceptance> acceptances_of(const CheckRequest& request, const Graph& graph);

/// What --allow takes.
std::vector<std::string> allow_names();

}  // namespace nodediff
