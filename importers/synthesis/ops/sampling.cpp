// Resampling, regions of interest and signals.
#include <algorithm>
#include <cmath>

#include "importers/synthesis/draw.h"

namespace nodediff::synthesis {
namespace {

using Reals = std::vector<double>;

Term image(Draw& d, std::int64_t spatial = 2, std::int64_t longest = 9) {
  Shape shape = joined({d.integer(1, 2), d.integer(1, 3)}, d.several(spatial, 1, longest));
  return d.operand(
      {2 + spatial, 2 + spatial, false, d.chance(0.7) ? Spread::Plain : Spread::Mild, 0, std::move(shape)});
}

Term floats(Draw& d, const Reals& values) {
  return d.parameter(Tensor::of_reals(DType::Float32, {std::ssize(values)}, values));
}

/// Before opset 11 the specification does not say where the samples lie, unless they are the nearest at a whole scale.
Term upsample(Draw& d) {
  const Term x = image(d);
  const Reals scales{1, 1, d.pick({1.0, 2.0, 3.0}), d.pick({1.0, 2.0, 3.0})};
  return d.node({x}, {{"scales", scales}, d.maybe("mode", {"nearest"})});
}

Term resize(Draw& d) {
  if (d.opset() < 11) return upsample(d);
  const Term x = image(d, d.pick({1, 2, 2, 2, 2, 3}), d.pick({4, 9}));
  const std::string mode =
      is_real(x.dtype()) || (is_integer(x.dtype()) && d.chance(0.3))
          ? d.pick({"nearest", "linear", "linear", x.rank() == 4 && is_real(x.dtype()) ? "cubic" : "nearest"})
          : "nearest";
  const std::string coordinates =
      d.pick({"", "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "asymmetric",
              x.dtype() == DType::String ? "" : "tf_crop_and_resize", d.opset() >= 19 ? "half_pixel_symmetric" : ""});
  const bool crops = coordinates == "tf_crop_and_resize";
  const bool names_axes = d.opset() >= 18 && d.chance(0.3);
  const bool whole = d.chance(0.4);
  Reals scales;
  Shape sizes;
  Reals starts;
  Reals ends;
  for (std::int64_t axis = names_axes ? 2 : 0; axis < x.rank(); ++axis) {
    const double scale = axis < 2               ? 1
                         : whole || x[axis] < 3 ? d.pick({1.0, 2.0, 2.0, 3.0})
                                                : d.pick({0.35, 0.5, 0.7, 1.5, 2.0, 2.3});
    scales.push_back(scale);
    sizes.push_back(static_cast<std::int64_t>(static_cast<double>(x[axis]) * scale));
    starts.push_back(axis < 2 ? 0 : d.pick({0.0, 0.2, -0.3}));
    ends.push_back(axis < 2 ? 1 : d.pick({1.0, 0.6, 1.4}));
  }
  // The formula divides by zero there.
  Draw::need(coordinates != "align_corners" || std::count(sizes.end() - (x.rank() - 2), sizes.end(), 1) == 0);
  starts.insert(starts.end(), ends.begin(), ends.end());
  const bool by_scales = !crops && d.chance(0.55);
  const auto none = [&] { return d.opset() < 13 ? d.constant(Tensor::zeros(DType::Float32, {0})) : Term(); };
  const Terms inputs{x, crops ? floats(d, starts) : none(), by_scales ? floats(d, scales) : none(),
                     by_scales ? Term() : d.list(sizes)};
  return d.node(
      inputs, {mode == "nearest" ? d.maybe("mode", {"nearest"}) : Setting("mode", mode.c_str()),
               coordinates.empty() ? Setting() : Setting("coordinate_transformation_mode", coordinates.c_str()),
               names_axes ? Setting("axes", counting(2, x.rank())) : Setting(),
               mode == "nearest" ? d.maybe("nearest_mode", {"round_prefer_ceil", "floor", "floor", "ceil"}) : Setting(),
               mode == "cubic" ? d.maybe("cubic_coeff_a", {-0.5}) : Setting(),
               mode == "cubic" ? d.maybe("exclude_outside", {1}) : Setting(),
               crops ? d.maybe("extrapolation_value", {3.0}) : Setting(),
               mode != "nearest" && !crops && is_real(x.dtype()) ? d.maybe("antialias", {1}) : Setting(),
               names_axes && !by_scales && !crops ? d.maybe("keep_aspect_ratio_policy", {"not_smaller", "not_larger"})
                                                  : Setting()});
}

Term grid_sample(Draw& d) {
  const std::int64_t spatial = d.opset() >= 20 && d.chance(0.3) ? 3 : 2;
  const Term x = image(d, spatial);
  Draw::need(is_real(x.dtype()));
  const Term grid =
      d.fed_parameter(d.between(x.dtype(), joined(joined({x[0]}, d.several(spatial, 1, 4)), {spatial}), -1.6, 1.6));
  const Setting mode = d.opset() >= 20 ? d.maybe("mode", {"linear", "nearest", spatial == 2 ? "cubic" : "nearest"})
                                       : d.maybe("mode", {"bilinear", "nearest", "bicubic"});
  return d.node({x, grid}, {mode, d.maybe("padding_mode", {"border", "reflection"}),
                            std::ranges::min(part(x.shape(), 2)) > 1 ? d.flag("align_corners") : Setting()});
}

Term affine_grid(Draw& d) {
  const std::int64_t spatial = d.integer(2, 3);
  const Term theta = d.operand_of({d.integer(1, 2), spatial, spatial + 1});
  return d.node({theta, d.list(joined({theta[0], 3}, d.several(spatial, 2, 7)))}, {d.flag("align_corners")});
}

/// Two corners each, after the number of an image if there are `images`.
Term regions(Draw& d, DType dtype, const Shape& rows, std::int64_t images = 0) {
  Reals values;
  for (std::int64_t row = 0; row < element_count(rows); ++row) {
    if (images > 0) values.push_back(static_cast<double>(d.integer(0, images - 1)));
    const double left = d.real(-1, 6);
    const double top = d.real(-1, 6);
    values.insert(values.end(), {left, top, left + d.real(0.1, 7), top + d.real(0.1, 7)});
  }
  return d.fed_parameter(Tensor::of_reals(dtype, joined(rows, {images > 0 ? 5 : 4}), values));
}

Term roi_align(Draw& d) {
  const Term x = image(d);
  const std::int64_t count = d.chance(0.05) ? 0 : d.integer(1, 4);
  return d.node(
      {x, regions(d, x.dtype(), {count}), d.list(d.several(count, 0, x[0] - 1))},
      {d.maybe("mode", {"max", "avg", "avg"}), d.maybe("output_height", {2, 3}), d.maybe("output_width", {2, 5}),
       d.maybe("sampling_ratio", {1, 2}), d.maybe("spatial_scale", {0.5, 0.7}),
       d.maybe("coordinate_transformation_mode", {"output_half_pixel"})});
}

Term max_roi_pool(Draw& d) {
  const Term x = image(d);
  return d.node({x, regions(d, x.dtype(), {d.integer(1, 4)}, x[0])},
                {{"pooled_shape", d.several(2, 1, 7)}, d.maybe("spatial_scale", {0.5})});
}

Term non_max_suppression(Draw& d) {
  const Shape rows{d.integer(1, 2), d.integer(0, 30)};
  const Term boxes = regions(d, DType::Float32, rows);
  // With equal scores, either box may come first.
  const Term scores = d.fed_parameter(d.between(DType::Float32, {rows[0], d.integer(1, 3), rows[1]}, -1, 1));
  Terms inputs{boxes, scores, d.list({d.integer(0, 20)}), floats(d, {d.pick({0.0, 0.2, 0.5})}),
               floats(d, {d.pick({0.0, -0.7})})};
  inputs.resize(d.integer(3, 5));
  return d.node(inputs);
}

Term col2im(Draw& d) {
  const std::int64_t spatial = d.pick({1, 2, 2, 3});
  const Shape block = d.several(spatial, 1, 2);
  const Shape strides = d.several(spatial, 1, 2);
  const Shape dilations = d.several(spatial, 1, 2);
  const Shape pads = d.several(2 * spatial, 0, 1);
  const Shape size = d.several(spatial, 3, 6);
  std::int64_t blocks = 1;
  for (std::int64_t i = 0; i < spatial; ++i)
    blocks *= (size[i] + pads[i] + pads[spatial + i] - dilations[i] * (block[i] - 1) - 1) / strides[i] + 1;
  const Term x = d.operand_of({d.integer(1, 2), d.integer(1, 3) * element_count(block), blocks});
  return d.node({x, d.list(size), d.list(block)}, {{"strides", strides}, {"dilations", dilations}, {"pads", pads}});
}

Term dft(Draw& d) {
  Shape shape = joined(d.several(d.integer(2, 3), 1, 3), {d.integer(1, 2)});
  const std::int64_t axis = d.integer(1, std::ssize(shape) - 2);
  shape[axis] = d.pick({2, 5, 8, 12, 64, 100});
  const Term x = d.operand_of(shape);
  const bool inverse = d.chance(0.4);
  const Term length =
      d.chance(0.4) ? d.scalar(DType::Int64, static_cast<double>(shape[axis] + d.integer(-1, 4))) : Term();
  return d.node({x, length}, {{"axis", d.signed_axis(axis, x.rank())},
                              inverse ? Setting("inverse", 1) : Setting(),
                              x[-1] == 1 && !inverse ? d.flag("onesided") : Setting()});
}

Term stft(Draw& d) {
  const std::int64_t length = d.pick({4, 7, 16, 64, 100});
  const Term x = d.operand_of({d.integer(1, 2), length + d.integer(0, 60), 1});
  return d.node(
      {x, d.scalar(DType::Int64, static_cast<double>(d.integer(5, 30))),
       d.chance(0.5) ? d.weights(x.dtype(), {length}) : Term(), d.scalar(DType::Int64, static_cast<double>(length))},
      // ONNX's shape inference takes another default than its text.
      {{"onesided", d.pick({0, 1})}});
}

Term window(Draw& d) {
  return d.node({d.scalar(d.dtype(), d.pick({2, 9, 400}))},
                {d.maybe("periodic", {0}), d.maybe("output_datatype", {DType::Float64, DType::Float32})});
}

Term mel_weight_matrix(Draw& d) {
  const DType dtype = d.dtype();
  return d.node({d.scalar(dtype, d.pick({4, 20})), d.scalar(dtype, d.pick({64, 400, 512})), d.scalar(dtype, 16000),
                 d.scalar(DType::Float32, d.pick({0, 20, 125})), d.scalar(DType::Float32, d.pick({3800, 7600, 8000}))});
}

const Operators kRecipes{
    {"Upsample", upsample},
    {"Resize", resize, 6},
    {"GridSample", grid_sample},
    {"AffineGrid", affine_grid, 0},
    {"RoiAlign", roi_align, 0},
    {"MaxRoiPool", max_roi_pool, 0},
    {"NonMaxSuppression", non_max_suppression, 0},
    {"Col2Im", col2im, 0},
    {"DFT", dft, 0},
    {"STFT", stft, 0},
    {"HannWindow HammingWindow BlackmanWindow", window, 0},
    {"MelWeightMatrix", mel_weight_matrix, 0},
};

}  // namespace
}  // namespace nodediff::synthesis
