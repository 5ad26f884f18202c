#pragma once

#include <functional>

#include "driver/hunt/result.h"
#include "driver/options/option.h"
#include "driver/zoo/zoo.h"

namespace nodediff::hunt {

/// Seconds. Generated graphs are small, so a run that takes this long has hung.
inline constexpr double kDefaultRunTimeout = 30;

struct Request {
  /// Of these, a hunt takes the candidates, the seed, the arithmetic allowed, the faults to plant, the limits, the
  /// shard and the folder for reproducers.
  zoo::ZooRequest zoo;
  /// 0 means no limit. With no time either, a hunt takes a minute.
  std::int64_t graphs = 0;
  /// Each entry may name several, with commas between them.
  std::vector<std::string> ops;
  /// 0 mixes all sizes.
  int nodes = 0;
  /// A folder for every graph.
  std::string save;
  std::string baseline;
  bool update = false;
};

Options options_of(Request& request);

/// Called after each graph, one call at a time, with the groups that it was the first to show.
using Progress = std::function<void(const Result& so_far, std::span<const Group> fresh, double share_done)>;

/// Generates graphs and checks them in worker processes, until a limit is met or it is interrupted. Throws Error for
/// bad usage.
Result run_hunt(const Request& request, const Progress& progress);

/// The hidden subcommand that runs `serve_hunts`. It takes the options of a hunt.
inline constexpr const char* kWorkerCommand = "hunter";
int serve_hunts(const Request& request);

}  // namespace nodediff::hunt
