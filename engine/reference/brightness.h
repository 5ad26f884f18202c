#pragma once

#include <vector>

#include "engine/ir/ops/linear.h"
#include "nodediff/graph.h"

// A convolution that transforms its input mixes the roundings of a whole tile, or of the whole image. So an element
// errs by the size of the terms around it, and not by that of its own.

namespace nodediff {

/// A pixel's energy for one filter is the sum over channels of its square times the squares of that channel's weights.
struct Brightness {
  /// Per element of the output: the largest energy among the pixels that can share a tile with it. Where the whole
  /// image is mixed, at least the mean of its plane.
  std::vector<double> nearby;
  /// The mean energy of all planes.
  double mean = 0;
};

enum class Mixing { Tiles, Image };

/// For a convolution with strides of 1 and no empty operand.
Brightness brightness_of(const op::Conv& conv, const Tensor& input, const Tensor& weights, Mixing mixing);

}  // namespace nodediff
