#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

// What memory the machine grants this process, and whether it has run short.

namespace nodediff {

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
