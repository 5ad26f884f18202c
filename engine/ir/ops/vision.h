#pragma once

#include "engine/ir/ops/linear.h"

namespace nodediff::op {

/// Inputs: boxes, scores, and optionally the most boxes per class, the overlap threshold and the score threshold.
struct NonMaxSuppression {
  static constexpr std::string_view kName = "NonMaxSuppression";
  /// A box is a centre and a size, not two corners.
  bool centred = false;

  static OpTraits traits() { return {.decider = true}; }
};

/// Inputs: X, regions, their batch indices.
struct RoiAlign {
  static constexpr std::string_view kName = "RoiAlign";
  std::int64_t height = 1;
  std::int64_t width = 1;
  /// Samples per bin and axis; 0 means about one per pixel.
  std::int64_t samples = 0;
  double scale = 1;
  bool maximum = false;
  bool half_pixel = true;

  /// The size of a region decides how many samples it gets.
  static OpTraits traits() { return {.decider = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Inputs: X, and regions that each start with their batch index.
struct MaxRoiPool {
  static constexpr std::string_view kName = "MaxRoiPool";
  std::int64_t height = 1;
  std::int64_t width = 1;
  double scale = 1;

  static OpTraits traits() { return {.decider = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Inputs: X, W, offsets, optional bias, optional mask.
struct DeformConv {
  static constexpr std::string_view kName = "DeformConv";
  Conv conv;
  std::int64_t offset_groups = 1;

  static OpTraits traits() { return {.product = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Adds blocks up to an image. Inputs: columns, the image's extents, a block's extents.
struct Col2Im {
  static constexpr std::string_view kName = "Col2Im";
  Sliding sliding;

  std::vector<SlidingAxis> resolve(const Operands& in) const;
  TensorTypes infer(const Operands& in) const;
};

}  // namespace nodediff::op
