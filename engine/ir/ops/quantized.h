#pragma once

#include "engine/ir/ops/linear.h"

// Operators that compute on quantised tensors.

namespace nodediff::op {

/// The inputs that hold a quantised tensor, its scale and its zero point. Any may be absent.
struct QuantizedInputs {
  static constexpr std::size_t kNone = static_cast<std::size_t>(-1);
  std::size_t data = kNone;
  std::size_t scale = kNone;
  std::size_t zero = kNone;
};

/// A matrix product or convolution of integers less their zero points, summed exactly. The result is Int32 if the
/// operands have no scales, quantised if the output has a scale, and otherwise real.
struct IntegerProduct {
  static constexpr std::string_view kName = "IntegerProduct";
  /// A matrix product, if there is none.
  std::optional<Conv> conv;
  QuantizedInputs a;
  QuantizedInputs b;
  QuantizedInputs output;
  /// An integer bias is added before the scaling, a real one after it.
  std::size_t bias = QuantizedInputs::kNone;
  double alpha = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  bool channels_last = false;

  OpTraits traits() const { return {.discretises = output.scale != QuantizedInputs::kNone}; }
};

/// Quantises A over its own range, then multiplies. Inputs: A, B, B's scale, B's zero point, bias.
struct DynamicMatMul {
  static constexpr std::string_view kName = "DynamicMatMul";
  static OpTraits traits() { return {.decider = true}; }
};

/// Dequantises the operands, applies `inner`, and quantises the result. An operand without a scale is passed as it is.
struct Requantized {
  static constexpr std::string_view kName = "Requantized";
  Op inner;
  std::vector<QuantizedInputs> operands;
  QuantizedInputs output;
  bool channels_last = false;

  /// The engine looks for what a step rounds in input 0, so there must be no scale there.
  OpTraits traits() const { return {.discretises = output.scale != 0}; }
};

/// A times the transpose of a packed [columns, depth] matrix. Inputs: A, the packed blocks, their scales, and
/// optionally their zero points, nothing, and a bias.
struct BlockMatMul {
  static constexpr std::string_view kName = "BlockMatMul";
  std::int64_t depth = 0;
  std::int64_t columns = 0;
  std::int64_t bits = 4;
  std::int64_t block_size = 0;
  /// The model lets A be rounded to this type first: Float16, BFloat16, or Int8 block by block.
  DType narrowest = DType::Undefined;

  static OpTraits traits() { return {.product = true}; }
};

}  // namespace nodediff::op
