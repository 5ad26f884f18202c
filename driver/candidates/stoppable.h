#pragma once

#include <functional>
#include <memory>

#include "nodediff/executor.h"

namespace nodediff {

/// Whether time has run out, or the user has asked to stop. It stays true. Called from any thread.
using Stop = std::function<bool()>;

/// The executor that `make` gives, with its start, its loads and its runs on other threads than the caller's. Once
/// `stop` holds they are Unsupported, and one that is under way is abandoned unless it ends within a second.
std::unique_ptr<Executor> stoppable(std::function<std::unique_ptr<Executor>()> make, Stop stop);

/// Whether an abandoned call still runs. It may read its window's graph and any library's state, so those must not be
/// destroyed.
bool has_abandoned_calls();

}  // namespace nodediff
