#pragma once

#include <cstddef>

#include "engine/platform/memory.h"
#include "engine/support/parallel.h"

namespace nodediff {

/// Applies --threads and --memory while it lives. 0 leaves a limit as it is.
class ScopedLimits {
 public:
  ScopedLimits(int threads, std::size_t memory) : threads_(threads), previous_(memory > 0 ? memory_limit() : 0) {
    if (memory > 0) set_memory_limit(memory);
  }
  ScopedLimits(const ScopedLimits&) = delete;
  ScopedLimits& operator=(const ScopedLimits&) = delete;
  ~ScopedLimits() {
    if (previous_ > 0) set_memory_limit(previous_);
  }

 private:
  ThreadLimit threads_;
  std::size_t previous_;
};

}  // namespace nodediff
