#pragma once

#include "engine/ir/ops/sliding.h"
#include "nodediff/op.h"

namespace nodediff::op {

/// Inputs: X, W, optional bias.
struct Conv {
  static constexpr std::string_view kName = "Conv";
  Sliding sliding;
  std::int64_t group = 1;

  static OpTraits traits() { return {.product = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Inputs: X, W shaped [C, M / group, kernel...], optional bias.
struct ConvTranspose {
  static constexpr std::string_view kName = "ConvTranspose";
  Sliding sliding;
  std::int64_t group = 1;
  Shape output_padding;
  Shape output_shape;

  static OpTraits traits() { return {.product = true}; }
  /// Input position i and tap k reach output position i * stride + k * dilation - pad_begin. Pads may be negative.
  std::vector<SlidingAxis> resolve(const Shape& input, const Shape& weights) const;
  TensorTypes infer(const Operands& in) const;
};

/// numpy.matmul.
struct MatMul {
  static constexpr std::string_view kName = "MatMul";
  static OpTraits traits() { return {.product = true}; }
  static TensorTypes infer(const Operands& in);
};

/// alpha A B + beta C, where C is optional and broadcasts.
struct Gemm {
  static constexpr std::string_view kName = "Gemm";
  double alpha = 1;
  double beta = 1;
  bool transpose_a = false;
  bool transpose_b = false;

  static OpTraits traits() { return {.product = true}; }
  TensorTypes infer(const Operands& in) const;
};

}  // namespace nodediff::op
