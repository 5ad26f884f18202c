#pragma once

#include "engine/search/window_search.h"

namespace nodediff {

/// Narrows a trial that did not pass, and was not packed, to nodes of which none can be left out, and concludes it. The
/// result is the first window itself if no part of it fails, and has passed if all shadows together explain it.
Trial bisect(const WindowSearch& search, Trial failed);

}  // namespace nodediff
