#pragma once

#include "executors/cuda/kernels/base.h"

namespace nodediff::cuda {

inline constexpr int kMostLanes = 256;

/// The threads of one block. They work in phases with a barrier after each, so no kernel can lack one. Every lane
/// runs the code between phases, which therefore writes to no memory. The host runs a phase's lanes one by one, and
/// so adds in the same order as the GPU.
///
/// A block kernel names the largest type that it reduces as `Shared`.
class Block {
 public:
  /// `lanes` is a power of two, and `shared` has room for a `Shared` per lane.
  NODEDIFF_DEVICE Block(int lanes, void* shared) : lanes_(lanes), shared_(shared) {}

  NODEDIFF_DEVICE int lanes() const { return lanes_; }

  /// Combines each lane's `partial(lane)` in a tree. Every lane gets the result.
  template <class Partial, class Combine>
  NODEDIFF_DEVICE auto reduce(const Partial& partial, const Combine& combine) {
    using T = decltype(partial(0));
    T* slots = static_cast<T*>(shared_);
    phase(lanes_, [&](int lane) { slots[lane] = partial(lane); });
    for (int half = lanes_ / 2; half > 0; half /= 2) {
      phase(half, [&](int lane) { slots[lane] = combine(slots[lane], slots[lane + half]); });
    }
    const T result = slots[0];
    phase(0, [](int) {});
    return result;
  }

  /// Combines `term(i)` for i in [0, count).
  template <class T, class Term, class Combine>
  NODEDIFF_DEVICE T fold(Index count, T identity, const Term& term, const Combine& combine) {
    const auto partial = [&](int lane) {
      T result = identity;
      for (Index i = lane; i < count; i += lanes_) result = combine(result, term(i));
      return result;
    };
    return reduce(partial, combine);
  }

  template <class Term>
  NODEDIFF_DEVICE float sum(Index count, const Term& term) {
    return fold(count, 0.0F, term, [](float a, float b) { return a + b; });
  }

  template <class Term>
  NODEDIFF_DEVICE float largest(Index count, const Term& term) {
    return fold(count, -INFINITY, term, [](float a, float b) { return larger(a, b); });
  }

  template <class Work>
  NODEDIFF_DEVICE void each(Index count, const Work& work) {
    phase(lanes_, [&](int lane) {
      for (Index i = lane; i < count; i += lanes_) work(i);
    });
  }

  template <class Work>
  NODEDIFF_DEVICE void once(const Work& work) {
    phase(1, [&](int) { work(); });
  }

 private:
  template <class Work>
  NODEDIFF_DEVICE void phase(int active, const Work& work) {
#ifdef __CUDACC__
    if (static_cast<int>(threadIdx.x) < active) work(static_cast<int>(threadIdx.x));
    __syncthreads();
#else
    for (int lane = 0; lane < active; ++lane) work(lane);
#endif
  }

  int lanes_;
  void* shared_;
};

template <class Kernel>
concept BlockKernel = requires { typename Kernel::Shared; };

}  // namespace nodediff::cuda
