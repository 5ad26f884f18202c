#include "engine/ir/ops/sampling.h"

#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

using op::Interpolation;
using op::Resize;

/// Upsample, and Resize before opset 11.
Resize read_upsample(NodeReader& node) {
  if (node.has("scales")) {
    const std::vector<double> scales = node.reals("scales");
    node.set_input(1, Tensor::of_reals(DType::Float32, {std::ssize(scales)}, scales));
  } else if (node.opset() < 7) {
    node.set_input(1,
                   Tensor::of_reals(DType::Float32, {4}, {1, 1, node.real("height_scale"), node.real("width_scale")}));
  }
  const bool nearest = node.choice<int>("mode", {"nearest", "linear", "bilinear"}) == 0;
  return {.mode = nearest ? Interpolation::Nearest : Interpolation::Linear,
          .coordinates = Resize::Coordinates::Asymmetric,
          .nearest = Resize::Nearest::TowardsScale,
          .scales_first = true};
}

Resize read_resize(NodeReader& node) {
  if (node.opset() < 11) return read_upsample(node);
  return {.mode = node.choice<Interpolation>("mode", {"nearest", "linear", "cubic"}),
          .coordinates = node.choice<Resize::Coordinates>(
              "coordinate_transformation_mode",
              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
               "tf_crop_and_resize", "tf_half_pixel_for_nn"}),
          .nearest = node.choice<Resize::Nearest>("nearest_mode",
                                                  {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          .aspect = node.choice<Resize::Aspect>("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}),
          .axes = node.integers("axes"),
          .cubic_coefficient = node.real("cubic_coeff_a", -0.75F),
          .extrapolation = node.real("extrapolation_value", 0),
          .exclude_outside = node.flag("exclude_outside", false),
          .antialias = node.flag("antialias", false)};
}

op::GridSample read_grid_sample(NodeReader& node) {
  enum class Mode { Linear, Bilinear, Nearest, Cubic, Bicubic };
  const auto mode = node.choice<Mode>("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  return {mode == Mode::Nearest  ? Interpolation::Nearest
          : mode < Mode::Nearest ? Interpolation::Linear
                                 : Interpolation::Cubic,
          node.choice<op::GridSample::Padding>("padding_mode", {"zeros", "border", "reflection"}),
          node.flag("align_corners", false)};
}

const Rules kRules{
    {"Resize", read_resize},
    {"Upsample", read_upsample},
    {"GridSample", read_grid_sample},
    {"com.microsoft::GridSample", read_grid_sample},
    {"AffineGrid", [](NodeReader& node) { return op::AffineGrid{node.flag("align_corners", false)}; }},
};

}  // namespace
}  // namespace nodediff::onnx_io
