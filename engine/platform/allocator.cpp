#include "engine/platform/allocator.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <climits>
#include <cstdint>
#include <cstdlib>
#include <thread>

namespace nodediff {

void tune_allocator() {
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)
  constexpr std::size_t kHugePage = std::size_t{2} << 20U;
  constexpr std::size_t kReserved = std::size_t{1536} << 20U;
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  // One heap lets each thread reuse what the others freed. Many threads would queue for its lock.
  if (std::thread::hardware_concurrency() <= 8) mallopt(M_ARENA_MAX, 1);
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) return;
  // Growing the heap costs no memory until it is used, and the advice outlasts the block.
  void* volatile block = std::malloc(kReserved);
  if (block == nullptr) return;
  const std::size_t skip = kHugePage - reinterpret_cast<std::uintptr_t>(block) % kHugePage;
  madvise(static_cast<char*>(block) + skip, kReserved - kHugePage, MADV_HUGEPAGE);
  std::free(block);
#endif
}

}  // namespace nodediff
