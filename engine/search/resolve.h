#pragma once

#include "engine/search/window_search.h"
#include "engine/trial/deployment.h"

// From a window that did not pass to the findings in it.

namespace nodediff {

/// Finds and bypasses one fault after another until these members are clean. `first` is a trial of them, if there is
/// one.
void resolve(const WindowSearch& search, const Members& members, std::optional<Trial> first = {});

/// Tries the fused faults that other inputs have shown. Once one shows again, all of its kind are bypassed. Gives
/// whether any did.
bool try_earlier_fusions(const WindowSearch& search);

/// As `resolve`, for the user's own file, which ran warm before any window was resolved; `file` is that trial, unless
/// it was clean. What needs no earlier runs is found first, and the rest is `state`.
void resolve_file(const Context& context, const Candidate& candidate, const Deployment& deployment,
                  std::optional<Trial> file);

}  // namespace nodediff
