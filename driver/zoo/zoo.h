#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "driver/options/request.h"
#include "driver/report/zoo_result.h"
#include "driver/zoo/job.h"

namespace nodediff::zoo {

struct Shard {
  /// From 1 to `count`.
  int index = 1;
  int count = 1;

  /// Reads "I/N".
  static Shard parse(const std::string& typed, const std::string& what);
  bool holds(std::size_t position) const { return position % count == index - 1; }
};

std::vector<std::string> as_typed(const Shard& shard);

struct ZooRequest {
  /// Models, folders and suites.
  std::vector<std::string> paths;
  /// What each model is checked with. Its threads and memory are for all workers together; its timeout is per model.
  CheckRequest check;
  /// The long names of the options that the user gave, even where a value is the default one.
  std::vector<std::string> given;
  /// Models at once; 0 means one per thread.
  int jobs = 0;
  Shard shard;
  bool resume = false;
  /// Where results are saved as they finish; empty for the user's cache.
  std::string state;
};

/// Called as each model finishes, one call at a time. `resumed` says that its result was a saved one.
using ZooProgress = std::function<void(const CheckResult& result, bool resumed, std::size_t done, std::size_t total)>;

/// Checks the jobs of the request's shard in worker processes. Throws Error for bad usage, but never for one model.
ZooResult run_zoo(const ZooRequest& request, const Collection& collection, const ZooProgress& progress = {});

}  // namespace nodediff::zoo
