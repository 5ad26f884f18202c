#pragma once

#include "executors/cuda/kernels/base.h"

// Each has one item per output element.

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
  /// To the first terms in A and B, and to the bias.
  Walk walk;
  Index depth;
  Index a_step;
  Index b_step;

  NODEDIFF_DEVICE void operator()(Index i) const {
    const Walk::Offsets at = walk(i);
    std::uint64_t sum = bias ? load_bits(bias, at.c) : 0;
    for (Index k = 0; k < depth; ++k) sum += load_bits(a, at.a + k * a_step) * load_bits(b, at.b + k * b_step);
    store_bits(y, i, sum);
  }
};

}  // namespace nodediff::cuda
