#include "engine/support/allocator.h"

#include <malloc.h>

#include <climits>
#include <thread>

namespace nodediff {

void tune_allocator() {
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  mallopt(M_TOP_PAD, 16 << 20);
  // One heap lets each thread reuse what the others freed. Many threads would queue for its lock.
  if (std::thread::hardware_concurrency() <= 8) mallopt(M_ARENA_MAX, 1);
#endif
}

}  // namespace nodediff
