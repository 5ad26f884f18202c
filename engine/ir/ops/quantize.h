#pragma once

#include "nodediff/op.h"

namespace nodediff::op {

/// How a scale and its zero point spread over a tensor. One element serves all; otherwise there is one per position
/// along `axis`, or, with a block size, one per block of that many along `axis` and per position on the other axes.
struct Granularity {
  std::int64_t axis = 1;
  std::int64_t block_size = 0;

  /// Inputs 1 and 2 must fit input 0.
  void validate(const Operands& in) const;
};

/// Inputs: x, scale, optional zero point.
struct Quantize {
  static constexpr std::string_view kName = "Quantize";
  Granularity granularity;
  /// Undefined: that of the zero point, or else UInt8.
  DType output = DType::Undefined;
  /// The type of the division. Undefined: that of the scale.
  DType precision = DType::Undefined;
  /// Whether float8 results stop at the largest finite value.
  bool saturate = true;

  static OpTraits traits() { return {.discretises = true, .quantize = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Inputs: x, scale, optional zero point.
struct Dequantize {
  static constexpr std::string_view kName = "Dequantize";
  Granularity granularity;
  /// Undefined: that of the scale.
  DType output = DType::Undefined;

  static OpTraits traits() { return {.dequantize = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Quantises to UInt8 over the input's own range. Outputs: y, scale, zero point.
struct DynamicQuantize {
  static constexpr std::string_view kName = "DynamicQuantize";
  static OpTraits traits() { return {.discretises = true, .quantize = true}; }
  static TensorTypes infer(const Operands& in);
};

}  // namespace nodediff::op
