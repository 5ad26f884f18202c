#pragma once

#include <span>

#include "driver/candidates/candidates.h"
#include "driver/candidates/stoppable.h"
#include "driver/reproduce/reproducer.h"
#include "engine/evaluate/settings.h"

namespace nodediff {

/// Writes the reproducers that the request asks for, and tries each until `stop`. Its executors must have been let go.
void reproduce(const CheckRequest& request, const CheckSettings& settings, std::span<NamedCandidate> candidates,
               NamedCandidate& stored, const Stop& stop);

/// Writes that of a finding in a generated graph into the request's folder, and gives its path. Where that fails it
/// gives none, and the candidate gets a warning.
std::string reproduce_generated(const CheckRequest& request, NamedCandidate& candidate, Finding& finding,
                                const Generated& graph);
/// Unless the user has changed it.
void remove_generated_reproducer(const std::string& folder);

/// The letters and digits of a name, for a file.
std::string plain_name(std::string_view name);

}  // namespace nodediff
