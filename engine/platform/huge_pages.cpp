#include "engine/platform/huge_pages.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <cstdint>
#include <cstdlib>
#include <initializer_list>

namespace nodediff {

void reserve_huge_pages() {
  constexpr std::size_t kHugePage = std::size_t{2} << 20U;
  constexpr std::size_t kReserved = std::size_t{3} << 30U;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit space{}; getrlimit(resource, &space) != 0 || space.rlim_cur != RLIM_INFINITY) return;
  }
  // Growing the heap costs no memory until it is used, and the advice outlasts the block.
  void* volatile block = std::malloc(kReserved);
  if (block == nullptr) return;
  const std::size_t skip = kHugePage - reinterpret_cast<std::uintptr_t>(block) % kHugePage;
  madvise(static_cast<char*>(block) + skip, kReserved - kHugePage, MADV_HUGEPAGE);
  std::free(block);
}

}  // namespace nodediff
