#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "executors/cuda/kernels/base.h"

namespace nodediff::cuda {

/// Sums of products as an H100's tensor cores compute them. docs/gpu.md describes the arithmetic.
class TensorCores {
 public:
  /// How many rows are multiplied at once.
  static constexpr Index kRows = 32;
  using Sums = std::array<float, kRows>;

  struct Operands {
    std::vector<float> values;
    std::vector<std::int16_t> exponents;
    std::int16_t highest_exponent = 0;
  };

  /// For operands of float32 or a half type.
  explicit TensorCores(DType operands) : dtype_(operands) {}

  /// How many products one step adds to the running sum.
  Index step() const { return dtype_ == DType::Float32 ? 8 : 16; }

  /// Rounds float32 to TF32.
  Operands load(std::vector<float> values) const;

  /// `rows` is [depth, kRows] and `columns` is [any, depth], with zeros that make the depth a multiple of step().
  Sums multiply(const Operands& rows, const Operands& columns, Index column) const;

 private:
  DType dtype_;
};

}  // namespace nodediff::cuda
