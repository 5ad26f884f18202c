#pragma once

#include <cstddef>
#include <cstdint>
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
/// What counts against it now.
std::size_t memory_held();
/// Throws OutOfMemory if this much more would exceed the limit.
void require_memory(std::size_t bytes);

/// "1.5 GiB"
std::string size_text(double bytes);

/// What a tensor takes beside its elements: its shape, its strides, its storage's record and its alignment.
inline constexpr std::size_t kTensorOverhead = 384;

/// The least of the machine's memory, the ulimits, and the limits of the control groups that /proc and /sys under
/// `root` describe.
std::size_t granted_memory(const std::string& root = "");

/// Records that an allocation failed, unless no machine of this size could have met it.
void note_shortage(std::size_t bytes);
/// How many were recorded. A runtime that fails while this grows is not to blame.
std::uint64_t shortages();
/// Under a ulimit, records the failures of `new` too. It holds for the whole process, so it is for a program's `main`.
void note_shortages_of_new();

}  // namespace nodediff
