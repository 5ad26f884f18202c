#pragma once

#include "nodediff/op.h"

namespace nodediff::op {

/// One spatial axis of a convolution or pool, with nothing left to defaults.
struct SlidingAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_begin = 0;
  std::int64_t pad_end = 0;
};

/// The attributes that convolutions and pools share. An empty list means the default on every axis.
struct Sliding {
  enum class Padding { Explicit, SameUpper, SameLower };
  Shape kernel;
  Shape strides;
  Shape dilations;
  /// All beginnings, then all ends.
  Shape pads;
  Padding padding = Padding::Explicit;
  bool ceil_mode = false;

  /// `input` is [N, C, spatial...]. `weights`, shaped [M, C, kernel...], gives the kernel where there are any.
  std::vector<SlidingAxis> resolve(const Shape& input, const Shape& weights = {}) const;
  /// The same with explicit pads, and with the outputs not yet computed.
  std::vector<SlidingAxis> attributes(const Shape& input, const Shape& weights) const;
};

/// [batch, channels, outputs...]
Shape sliding_output(std::int64_t batch, std::int64_t channels, const std::vector<SlidingAxis>& axes);

}  // namespace nodediff::op
