#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "nodediff/tensor.h"

// A product as the reference describes it, to its own loops or to a device.

namespace nodediff::cpu {

using Offsets = std::vector<std::int64_t>;

/// Matrices that lie anywhere in a tensor: element (line, k) of matrix b is at batch[b] + lines[line] + depth[k].
/// Any transposition, broadcast or convolution window is such a sum of offsets.
struct Factor {
  /// Dense, and of a real type of 16 bits or more.
  Tensor data;
  Offsets batch;
  Offsets lines;
  Offsets depth;
};

/// result(b, i, j) = alpha * sum over k of left(b, i, k) right(b, j, k) + bias(b, i, j).
struct Product {
  Factor left;
  Factor right;
  /// The result is laid out as [j / run, b, i, j % run], so that a convolution's images can share one product.
  std::int64_t run = 1;
  double alpha = 1;
  /// Empty, or indexed by b, i and j times these strides.
  std::vector<double> bias;
  std::int64_t bias_batch = 0;
  std::int64_t bias_row = 0;
  std::int64_t bias_column = 0;
  /// As in Sum.
  std::int64_t taps = 1;
  /// As in Rounding. Integer instructions then give the float64 sums in a quarter of the time.
  bool small_integers = false;
};

/// One tensor that is made of a product's factors.
struct Pass {
  enum class Kind {
    /// The product, summed in float64 or in float32.
    Double,
    Single,
    /// The sums of the squares of its terms, in float32 and without the bias.
    Squares,
  };

  Kind kind;
  /// In place of the factors' own, so that a pass may take only some of the terms.
  std::span<const std::int64_t> left_depth;
  std::span<const std::int64_t> right_depth;
  /// Dense and real.
  Tensor result;
};

/// A factor's square counts as 0 unless it is above this. Subnormal products are slow on some processors, and a lower
/// bound can do without them.
inline constexpr float kLeastSquare = 1e-18F;

}  // namespace nodediff::cpu

namespace nodediff {

/// A device that multiplies for the reference. It is not trusted: the caller checks a sample of each result.
/// Thread-safe.
class Multiplier {
 public:
  virtual ~Multiplier() = default;
  /// Such as "cuda (NVIDIA H100 ...)".
  virtual std::string name() const = 0;
  /// Fills the result of each pass, or gives false to leave them all to the host. No result and no sum is empty.
  /// Throws MachineTrouble if the device fails.
  virtual bool multiply(const cpu::Product& product, std::span<const cpu::Pass> passes) const = 0;
};

}  // namespace nodediff
