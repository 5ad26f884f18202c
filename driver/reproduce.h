#pragma once

#include <span>

#include "driver/candidates.h"
#include "engine/reference/settings.h"

namespace nodediff {

/// Writes the reproducers that the request asks for. Its executors must have been let go.
void reproduce(const CheckRequest& request, const CheckSettings& settings, std::span<NamedCandidate> candidates,
               NamedCandidate& stored);

}  // namespace nodediff
