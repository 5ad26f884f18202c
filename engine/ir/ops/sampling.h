#pragma once

#include "nodediff/op.h"

namespace nodediff::op {

enum class Interpolation { Nearest, Linear, Cubic };

/// Inputs: X, roi, scales, sizes. An empty one counts as absent.
struct Resize {
  static constexpr std::string_view kName = "Resize";
  enum class Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    CropAndResize,
    HalfPixelForNearest,
  };
  /// TowardsScale is floor when enlarging and ceil when shrinking.
  enum class Nearest { RoundPreferFloor, RoundPreferCeil, Floor, Ceil, TowardsScale };
  enum class Aspect { Stretch, NotLarger, NotSmaller };

  /// One axis, with nothing left to defaults. The scale is numerator / denominator, which keeps ties exact.
  struct Axis {
    std::int64_t input = 0;
    std::int64_t output = 0;
    double numerator = 1;
    double denominator = 1;
    double start = 0;
    double end = 1;
  };

  Interpolation mode = Interpolation::Nearest;
  Coordinates coordinates = Coordinates::HalfPixel;
  Nearest nearest = Nearest::RoundPreferFloor;
  Aspect aspect = Aspect::Stretch;
  std::vector<std::int64_t> axes;
  double cubic_coefficient = -0.75;
  double extrapolation = 0;
  bool exclude_outside = false;
  bool antialias = false;
  /// The scales are input 1, and there is no other.
  bool scales_first = false;

  OpTraits traits() const {
    return {.moves = mode == Interpolation::Nearest && coordinates != Coordinates::CropAndResize};
  }
  /// One per axis of X.
  std::vector<Axis> resolve(const Operands& in) const;
  TensorTypes infer(const Operands& in) const;
};

/// Inputs: X shaped [N, C, spatial...], and a grid shaped [N, outputs..., spatial rank], innermost coordinate first.
struct GridSample {
  static constexpr std::string_view kName = "GridSample";
  enum class Padding { Zeros, Border, Reflection };
  Interpolation mode = Interpolation::Linear;
  Padding padding = Padding::Zeros;
  bool align_corners = false;

  OpTraits traits() const { return {.decider = mode == Interpolation::Nearest}; }
  static TensorTypes infer(const Operands& in);
};

/// Inputs: theta, and the size of the image.
struct AffineGrid {
  static constexpr std::string_view kName = "AffineGrid";
  bool align_corners = false;

  static TensorTypes infer(const Operands& in);
};

}  // namespace nodediff::op
