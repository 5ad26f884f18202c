#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>

namespace nodediff {

/// Calls `body(begin, end)` for consecutive ranges of `grain` items, on any threads. The ranges do not depend on the
/// thread count. While it waits, the caller works only on these ranges, so it may hold a lock.
void parallel_ranges(std::int64_t count, std::int64_t grain, const void* body,
                     void (*call)(const void*, std::int64_t, std::int64_t));

template <class Body>
void parallel_for(std::int64_t count, std::int64_t grain, const Body& body) {
  parallel_ranges(count, grain, &body, [](const void* self, std::int64_t begin, std::int64_t end) {
    (*static_cast<const Body*>(self))(begin, end);
  });
}

/// How many threads work may use now.
int thread_count();

/// Caps the threads of this process while it lives; 0 leaves them as they are.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);

 private:
  std::shared_ptr<void> control_;
};

}  // namespace nodediff

/// Compiles a plain loop once per vector extension; the loader picks the best for the processor.
#if defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
#define NODEDIFF_VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define NODEDIFF_VECTORISED
#endif
