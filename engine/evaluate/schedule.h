#pragma once

#include <functional>

#include "engine/analysis/structure.h"

namespace nodediff {

/// Calls `produce(node)` for each node but the Constants, after its producers, and then `consume(node, i)` for each
/// i below `consumers`. Independent calls run in parallel. Producers run only a few nodes
/// ahead of the consumers, so that memory follows the live set.
void run_schedule(const Structure& structure, std::size_t consumers, const std::function<void(NodeId)>& produce,
                  const std::function<void(NodeId, std::size_t)>& consume);

}  // namespace nodediff
