// Sets up tcmalloc for the whole process, so it is linked into programs and not into the library.

#ifndef __SANITIZE_ADDRESS__

#include <gperftools/malloc_extension.h>

#include "engine/platform/huge_pages.h"

namespace {

/// A check allocates and frees large blocks all the time, ONNX Runtime included, and would spend a third of its time in
/// page faults.
[[gnu::constructor]] void tune_allocator() {
  MallocExtension::instance()->SetMemoryReleaseRate(0);
  nodediff::reserve_huge_pages();
}

}  // namespace

#endif
