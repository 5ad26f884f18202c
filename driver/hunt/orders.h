#pragma once

#include "driver/hunt/hunt.h"

// What a hunt and its workers tell each other. A worker gets Orders, and answers with a Dispatch for each graph.

namespace nodediff::hunt {

/// Seconds. Generated graphs are small, so a run that takes this long has hung.
inline constexpr double kDefaultRunTimeout = 30;

/// What spares a worker work. A hunt's result does not depend on how much of it a worker has.
struct Knowledge {
  /// By label, operator, version and type.
  std::map<std::string, bool> supported;
  /// By label and group.
  std::map<std::string, std::int64_t> first_graphs;
};

struct Orders {
  /// Graphs are numbered from 0 over all shards, and these are `count` of one shard.
  std::int64_t first = 0;
  std::int64_t count = 0;
  /// After this long, no graph is begun.
  double seconds = 0;
  Knowledge knowledge;
};

struct Dispatch {
  Result result;
  Knowledge learned;
  /// The worker has started again, after a candidate's crash.
  bool restarted = false;
};

std::string encode(Request request, const Orders& orders);
std::pair<Request, Orders> decode_orders(std::string_view bytes);
std::string encode(const Dispatch& dispatch);
Dispatch decode_dispatch(std::string_view bytes);

}  // namespace nodediff::hunt
