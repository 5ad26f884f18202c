#pragma once

#include "nodediff/op.h"

namespace nodediff::op {

/// Whether so many codes may share a scale, in the operators that hold weights in blocks.
constexpr bool is_block_size(std::int64_t size) { return size >= 16 && (size & (size - 1)) == 0; }

/// A Gather from a table that is quantised in blocks, which gives zeros for an index out of range. Inputs: codes,
/// indices, scales, optional zero points. UInt8 holds several codes, or zero points, along its last axis.
struct BlockGather {
  static constexpr std::string_view kName = "BlockGather";
  std::int64_t gather_axis = 0;
  std::int64_t block_axis = 1;
  /// 0 means the whole axis.
  std::int64_t block_size = 0;
  /// Of a code in UInt8.
  std::int64_t bits = 4;

  std::int64_t codes_per_element(const Operands& in) const { return in.dtype(0) == DType::UInt8 ? 8 / bits : 1; }
  TensorTypes infer(const Operands& in) const;
};

}  // namespace nodediff::op
