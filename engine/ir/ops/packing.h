#pragma once

#include <string>

#include "nodediff/op.h"

// Codes of a few bits, packed into words.

namespace nodediff::op {

/// Along an axis, each group of codes is one number in base `radix`, lowest digit first. These numbers lie end to end
/// in the words, lowest bit first.
struct Packing {
  std::int64_t axis = -1;
  std::int64_t radix = 2;
  std::int64_t group_size = 1;
  /// How many bits a group takes.
  std::int64_t group_bits = 1;
};

struct Pack {
  static constexpr std::string_view kName = "Pack";
  Packing packing;
  DType word = DType::UInt8;
};

/// Inputs: the words, the number of codes along the axis.
struct Unpack {
  static constexpr std::string_view kName = "Unpack";
  Packing packing;
};

/// Decodes the bytes of a tensor that is quantised in one of GGUF's block formats.
struct DequantizePacked {
  static constexpr std::string_view kName = "DequantizePacked";
  /// Such as "gguf:q4_0".
  std::string format;
  TensorType result;

  TensorTypes infer(const Operands& /*in*/) const { return {result}; }
};

}  // namespace nodediff::op
