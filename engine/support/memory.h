#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "engine/support/errors.h"
#include "nodediff/tensor.h"

namespace nodediff {

/// Uncounted memory that is aligned for vectors and has room for one more behind it, or null. glibc's own aligned
/// allocation cannot reuse a freed block for another of the same size, so its heap would grow with a graph's depth.
void* allocate_aligned(std::size_t bytes);
void free_aligned(void* data);

/// Host memory, aligned for vectors and counted against the limit.
std::shared_ptr<const Storage> allocate(std::size_t bytes);

/// Caps the tensor memory that this process holds at once; 0 means the machine's memory.
void set_memory_limit(std::size_t bytes);
std::size_t memory_limit();
/// Throws OutOfMemory if this much more would exceed the limit.
void require_memory(std::size_t bytes);

/// "1.5 GiB"
std::string size_text(double bytes);

}  // namespace nodediff
