#pragma once

#include "executors/cuda/kernels/base.h"

// The kernels that look at a node's buffers after it has run.

namespace nodediff::cuda {

/// The bytes on either side of every buffer that nothing may write to.
inline constexpr Index kGuardBytes = 1024;
/// What a new buffer and its guards are filled with. Repeated, it is NaN in every real type.
inline constexpr std::uint8_t kPoison = 0xff;
/// The poison of a second run, which tells an element that was never written from one that happens to be all ones.
inline constexpr std::uint8_t kOtherPoison = 0xfe;

/// Starts as zeros.
struct BufferCheck {
  Counter unwritten;
  /// The distance of the first unwritten element from the end.
  Counter first_from_end;
  Counter bytes_before;
  Counter bytes_after;
};

/// One item per element.
struct FindPoison {
  static constexpr const char* kName = "find-poison";
  Ref first_run;
  /// Optional.
  Ref second_run;
  Index count;
  BufferCheck* found;

  NODEDIFF_DEVICE static bool holds(const Ref& buffer, Index i, std::uint8_t poison) {
    return load_bits(buffer, i) == (std::uint64_t{0x0101010101010101} * poison) >> (64 - 8 * buffer.width);
  }

  NODEDIFF_DEVICE void operator()(Index i) const {
    if (!holds(first_run, i, kPoison) || (second_run && !holds(second_run, i, kOtherPoison))) return;
    count_up(&found->unwritten);
    raise_to(&found->first_from_end, count - i);
  }
};

/// One item per byte of a guard.
struct CheckGuards {
  static constexpr const char* kName = "check-guards";
  const std::uint8_t* begin;
  const std::uint8_t* end;
  BufferCheck* found;

#ifdef __SANITIZE_ADDRESS__
  __attribute__((no_sanitize_address))
#endif
  NODEDIFF_DEVICE void operator()(Index i) const {
    if (begin[-1 - i] != kPoison) count_up(&found->bytes_before);
    if (end[i] != kPoison) count_up(&found->bytes_after);
  }
};

}  // namespace nodediff::cuda
