#include "engine/support/parallel.h"

#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>

namespace nodediff {

void parallel_ranges(std::int64_t count, std::int64_t grain, const void* body,
                     void (*call)(const void*, std::int64_t, std::int64_t)) {
  if (count <= 0) return;
  grain = std::max<std::int64_t>(grain, 1);
  if (count <= grain) return call(body, 0, count);
  tbb::this_task_arena::isolate([&] {
    // Its own context: a failure elsewhere must not cancel this loop and leave a tensor half written.
    tbb::task_group_context context(tbb::task_group_context::isolated);
    tbb::parallel_for(
        std::int64_t{0}, (count + grain - 1) / grain,
        [&](std::int64_t range) { call(body, range * grain, std::min(count, (range + 1) * grain)); }, context);
  });
}

int thread_count() {
  const auto allowed = tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
  return std::min(tbb::this_task_arena::max_concurrency(), static_cast<int>(allowed));
}

ThreadLimit::ThreadLimit(int threads) {
  if (threads > 0) {
    control_ = std::make_shared<tbb::global_control>(tbb::global_control::max_allowed_parallelism, threads);
  }
}

}  // namespace nodediff
