#pragma once

#include <functional>
#include <optional>
#include <string>

namespace nodediff {

/// Runs work that may crash in a forked copy of this process, and gives what it returned; nothing if it crashed, threw
/// or took more than `seconds`. The copy has no other threads, so the work must use neither TBB nor their locks.
std::optional<std::string> run_isolated(const std::function<std::string()>& work, unsigned seconds);

}  // namespace nodediff
