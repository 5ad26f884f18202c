#pragma once

#include <cstdint>
#include <functional>
#include <vector>

// Shrinks a list of items that fails. It knows nothing of them but whether a shorter list still does.

namespace nodediff {

using Items = std::vector<std::int32_t>;
using StillFails = std::function<bool(const Items&)>;

/// Is told, before each question, of the lists that may be asked about soon. The first of them is asked about now.
using LookAhead = std::function<void(const std::vector<Items>&)>;

/// Each of these gives a list that fails, and never asks about the empty one.
Items shortest_prefix(const Items& items, const StillFails& fails, const LookAhead& look_ahead = {});
/// It gallops back from the end, so it asks mostly about short lists.
Items shortest_suffix(const Items& items, const StillFails& fails, const LookAhead& look_ahead = {});
/// No single item can be left out of the result.
Items without_spares(Items items, const StillFails& fails, const LookAhead& look_ahead = {});

}  // namespace nodediff
