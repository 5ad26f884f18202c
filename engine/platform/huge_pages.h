#pragma once

namespace nodediff {

/// Puts the heap's next gigabytes in huge pages, where the system has them. It needs an allocator that keeps what is
/// freed, and does nothing under a ulimit.
void reserve_huge_pages();

}  // namespace nodediff
