#pragma once

#include "executors/cuda/kernels/block.h"

// Unless it says otherwise, each has one item per output element.

namespace nodediff::cuda {

/// alpha sum + beta bias, from float32 sums, so that a half type is rounded once.
struct AddBias {
  static constexpr const char* kName = "add-bias";
  Ref sums;
  /// Optional.
  Ref bias;
  Ref y;
  Walk walk;
  float alpha = 1;
  float beta = 1;

  NODEDIFF_DEVICE void operator()(Index i) const {
    const float scaled = alpha * sums.at<float>(i);
    store_float(y, i, bias ? scaled + beta * load_float(bias, walk(i).a) : scaled);
  }
};

/// Matrix products that wrap as integers do, which cuBLAS lacks.
struct IntegerProduct {
  static constexpr const char* kName = "integer-product";
  Ref a;
  Ref b;
  /// Optional.
  Ref bias;
  Ref y;
  /// To the first terms in A and B, and to the bias or, if Y is `strided`, to the result.
  Walk walk;
  Index depth;
  Index a_step;
  Index b_step;
  bool strided = false;

  NODEDIFF_DEVICE void operator()(Index i) const {
    const Walk::Offsets at = walk(i);
    std::uint64_t sum = bias ? load_bits(bias, at.c) : 0;
    for (Index k = 0; k < depth; ++k) sum += load_bits(a, at.a + k * a_step) * load_bits(b, at.b + k * b_step);
    store_bits(y, strided ? at.c : i, sum);
  }
};

/// Sums of products over any axes. One block per output element.
struct Contract {
  static constexpr const char* kName = "contract";
  using Shared = std::uint64_t;
  Ref a;
  /// Optional.
  Ref b;
  Ref y;
  Walk kept;
  Walk summed;
  Index count;

  NODEDIFF_DEVICE void operator()(Block& block, Index index) const {
    const Walk::Offsets first = kept(index);
    if (y.is_float()) {
      const float sum = block.sum(count, [&](Index i) {
        const Walk::Offsets at = summed(i);
        return load_float(a, first.a + at.a) * (b ? load_float(b, first.b + at.b) : 1);
      });
      return block.once([&] { store_float(y, index, sum); });
    }
    const auto term = [&](Index i) {
      const Walk::Offsets at = summed(i);
      return load_bits(a, first.a + at.a) * (b ? load_bits(b, first.b + at.b) : 1);
    };
    const std::uint64_t sum =
        block.fold(count, std::uint64_t{0}, term, [](std::uint64_t u, std::uint64_t v) { return u + v; });
    block.once([&] { store_bits(y, index, sum); });
  }
};

}  // namespace nodediff::cuda
