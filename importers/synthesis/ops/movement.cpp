// Operators that read shapes, or rearrange elements by position.
#include <algorithm>
#include <limits>

#include "importers/synthesis/draw.h"

namespace nodediff::synthesis {
namespace {

using Limits = std::numeric_limits<std::int64_t>;

Term whole(Draw& d) {
  const Term x = d.operand({d.op_type() == "NonZero" ? 1 : 0});
  return d.node({x}, {d.maybe({"start", d.integer(-6, 5)}), d.maybe({"end", d.integer(-6, 5)})});
}

Term reshape(Draw& d) {
  const Term x = d.operand();
  Shape shape;
  if (x.size() == 0) {
    shape = d.shape(1, 3);
    shape[d.integer(0, std::ssize(shape) - 1)] = 0;
    return d.opset() >= 14 ? d.node({x, d.list(shape)}, {{"allowzero", 1}}) : d.node({x, d.list(Shape(x.rank(), 0))});
  }
  shape = part(x.shape(), 0, d.chance(0.5) ? d.integer(0, x.rank()) : 0);
  std::int64_t left = x.size() / element_count(shape);
  for (std::int64_t more = d.integer(0, 3 - std::ssize(shape) / 2); more > 0; --more)
    left /= shape.emplace_back(d.divisor(left));
  if (left > 1 || d.chance(0.2)) shape.push_back(left);
  const bool copies = d.chance(0.3);
  for (std::int64_t axis = 0; copies && axis < std::min(x.rank(), std::ssize(shape)); ++axis)
    shape[axis] = shape[axis] == x[axis] ? 0 : shape[axis];
  if (!shape.empty() && d.chance(0.5)) shape[d.integer(0, std::ssize(shape) - 1)] = -1;
  return d.node({x, d.list(shape)}, {!copies && d.chance(0.2) ? Setting("allowzero", 1) : Setting()});
}

Term flatten(Draw& d) {
  const Term x = d.operand({1});
  return d.node({x}, {d.maybe("axis", {x.rank(), d.axis(x.rank()), d.axis(x.rank())})});
}

Term squeeze(Draw& d) {
  const Term x = d.operand();
  Shape axes;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x[axis] == 1 && d.chance(0.7)) axes.push_back(d.signed_axis(axis, x.rank()));
  }
  // ONNX's own shape inference takes the axes of the first version to be sorted.
  if (d.chance(0.3) && d.opset() >= 11) std::ranges::reverse(axes);
  return d.node({x}, {axes.empty() ? Setting() : Setting("axes", axes)});
}

Term unsqueeze(Draw& d) {
  const Term x = d.operand();
  const std::int64_t added = d.pick({1, 1, 2, 3});
  return d.node({x}, {{"axes", d.axes(x.rank() + added, added)}});
}

Term constant_of_shape(Draw& d) {
  Shape shape = d.shape(0, 4);
  if (!shape.empty() && d.chance(0.07)) shape[0] = 0;
  return d.node({d.list(shape)}, {d.maybe({"value", d.elements(d.any_result_dtype(), {1}, Spread::Wide)})});
}

Term range(Draw& d) {
  const DType dtype = d.dtype();
  const double delta = is_real(dtype) && d.chance(0.4) ? d.pick({0.125, -0.375, 0.1}) : d.pick({1, -1, 3, -7});
  const double start = d.pick({0.0, 5.0, -100.0});
  // Where the limit is a whole number of inexact steps away, rounding decides the length.
  const double steps = static_cast<double>(d.integer(-2, 70)) + (delta == 0.1 || d.chance(0.5) ? 0.5 : 0);
  return d.node({d.scalar(dtype, start), d.scalar(dtype, start + delta * steps), d.scalar(dtype, delta)});
}

Term eye_like(Draw& d) {
  const Term x = d.operand({2, 2});
  return d.node({x}, {d.maybe({"k", d.integer(-5, 5)}), d.maybe({"dtype", d.any_result_dtype()})});
}

Term transpose(Draw& d) {
  const Term x = d.operand({0, 5});
  return d.node({x}, {d.chance(0.85) ? Setting("perm", d.permutation(x.rank())) : Setting()});
}

Term concat(Draw& d) {
  Terms inputs{d.operand({1})};
  const Term x = inputs[0];
  const std::int64_t axis = d.axis(x.rank());
  for (int more = d.pick({0, 1, 1, 1, 2, 3}); more > 0; --more)
    inputs.push_back(
        d.partner(x.dtype(), resized(x.shape(), axis, d.pick<std::int64_t>({x[axis], x[axis], 1, 2, 3, 0}))));
  std::swap(inputs[0], inputs[d.integer(0, std::ssize(inputs) - 1)]);
  return d.node(inputs, {{"axis", axis}});
}

Term split(Draw& d) {
  const Term x = d.operand({1});
  const std::int64_t axis = d.axis(x.rank());
  const Setting along = axis == 0 ? d.maybe({"axis", axis}) : Setting("axis", axis);
  if (d.chance(0.5)) {
    Shape sizes;
    std::int64_t left = x[axis];
    for (std::int64_t more = d.integer(0, 3); more > 0; --more)
      left -= sizes.emplace_back(d.integer(d.chance(0.2) ? 0 : 1, left) % (left + 1));
    sizes.push_back(left);
    return d.node({x}, {along, {"split", sizes}}, std::ssize(sizes));
  }
  const std::int64_t parts = d.opset() >= 18 ? d.integer(1, 4) : d.divisor(x[axis]);
  Draw::need(parts <= 8 && (parts - 1) * ((x[axis] + parts - 1) / parts) < x[axis]);
  return d.node({x}, {along, {"num_outputs", parts}}, parts);
}

Term slice(Draw& d) {
  const Term x = d.operand({1});
  const bool names_axes = d.chance(0.75);
  const std::int64_t count = d.integer(1, x.rank());
  const Shape axes = names_axes ? d.axes(x.rank(), count) : counting(0, count);
  const bool has_steps = d.opset() >= 10 && d.chance(0.6);
  Shape starts;
  Shape ends;
  Shape steps;
  for (const std::int64_t axis : axes) {
    const std::int64_t step = has_steps ? d.pick<std::int64_t>({1, 1, 1, 2, 3, -1, -1, -2, 9}) : 1;
    const auto edge = [&] {
      return d.pick<std::int64_t>(
          {d.integer(-x[axis] - 2, x[axis] + 2), Limits::min(), Limits::max(), 0, -1, 2147483647});
    };
    const std::int64_t first = d.integer(0, x[axis] - 1);
    const std::int64_t last = d.integer(first, x[axis] - 1);
    const bool any = d.chance(d.is_lone() ? 0.4 : 0.1);
    starts.push_back(any ? edge() : (step > 0 ? first : last) - d.pick<std::int64_t>({0, 0, x[axis]}));
    ends.push_back(any        ? edge()
                   : step > 0 ? d.pick({last + 1, last + 1, Limits::max()})
                              : d.pick({first - x[axis] - 1, Limits::min()}));
    steps.push_back(step);
  }
  return d.node({x}, {{"starts", starts},
                      {"ends", ends},
                      names_axes ? Setting("axes", axes) : Setting(),
                      has_steps ? Setting("steps", steps) : Setting()});
}

Term expand(Draw& d) {
  const Term x = d.operand();
  Shape shape = x.shape();
  for (std::int64_t& extent : shape) extent = extent == 1 ? d.integer(1, 3) : extent;
  return d.node({x, d.list(d.chance(0.3) ? joined({d.integer(1, 3)}, shape) : d.narrowed(shape))});
}

Term tile(Draw& d) {
  const Term x = d.operand({1});
  Shape repeats(x.rank());
  for (std::int64_t& count : repeats) count = d.chance(0.02) ? 0 : d.pick({1, 1, 1, 2, 2, 3});
  return d.node({x, d.list(repeats)});
}

Term pad(Draw& d) {
  const std::string mode = d.pick({"", "", "constant", "reflect", "edge", d.opset() >= 19 ? "wrap" : "edge"});
  const bool fills = mode.empty() || mode == "constant";
  const Term x = d.operand({1, 4, fills});
  const bool names_axes = d.opset() >= 18 && d.chance(0.4);
  const Shape axes = names_axes ? d.axes(x.rank(), d.integer(1, x.rank())) : counting(0, x.rank());
  const bool crops = d.chance(0.2);
  Shape before;
  Shape after;
  for (const std::int64_t axis : axes) {
    // The specification does not say whether an axis is cropped before it is mirrored, or mirrored more than once.
    const std::int64_t least = crops && x[axis] > 2 && (fills || d.chance(0.5)) ? -1 : 0;
    const std::int64_t most = least < 0 && !fills ? 0
                              : d.chance(0.3)     ? 0
                              : mode == "reflect" ? std::min<std::int64_t>(3, x[axis] - 1)
                                                  : 3;
    before.push_back(d.integer(least, most));
    after.push_back(d.integer(least, most));
  }
  const double value = d.pick({0.0, 1.0, is_real(x.dtype()) ? -1.3 : 3});
  const bool has_value = d.chance(0.5) && x.dtype() != DType::String;
  return d.node({x}, {{"pads", joined(before, after)},
                      mode.empty() ? Setting() : Setting("mode", mode.c_str()),
                      has_value ? Setting(d.opset() < 11 ? "value" : "constant_value", value) : Setting(),
                      names_axes ? Setting("axes", axes) : Setting()});
}

Term center_crop_pad(Draw& d) {
  const Term x = d.operand({1, 4, false});
  if (d.chance(0.5)) return d.node({x, d.list(d.several(x.rank(), 1, 6))});
  const Shape axes = d.axes(x.rank(), d.integer(1, x.rank()));
  return d.node({x, d.list(d.several(std::ssize(axes), 1, 6))}, {{"axes", axes}});
}

Term trilu(Draw& d) {
  const Term x = d.operand({2});
  return d.node({x}, {d.maybe({"k", d.integer(-5, 5)}), d.maybe("upper", {0, 0, 1})});
}

Term blocks(Draw& d) {
  const std::int64_t block = d.pick({1, 2, 2, 2, 3});
  const Shape n = d.several(4, 1, 3);
  const Shape shape = d.op_type() == "DepthToSpace" ? Shape{n[0], n[1] * block * block, n[2], n[3]}
                                                    : Shape{n[0], n[1], n[2] * block, n[3] * block};
  const Term x = d.operand({.least = 4, .shape = shape});
  return d.node({x}, {{"blocksize", block}, d.maybe("mode", {"DCR", "CRD", "CRD"})});
}

Term reverse_sequence(Draw& d) {
  const Term x = d.operand({2, 4, false});
  const std::int64_t time = d.integer(0, 1);
  return d.node({x, d.list(d.several(x[1 - time], 1, x[time]))}, {{"time_axis", time}, {"batch_axis", 1 - time}});
}

const Operators kRecipes{
    {"Shape Size NonZero", whole},
    {"Reshape", reshape, 9},
    {"Flatten", flatten, 2},
    {"Squeeze", squeeze, 2},
    {"Unsqueeze", unsqueeze, 3},
    {"ConstantOfShape", constant_of_shape},
    {"Range", range},
    {"EyeLike", eye_like},
    {"Transpose", transpose, 9},
    {"Concat", concat, 6},
    {"Split", split, 4},
    {"Slice", slice, 6},
    {"Expand", expand, 3},
    {"Tile", tile, 2},
    {"Pad", pad, 4},
    {"CenterCropPad", center_crop_pad},
    {"Trilu", trilu},
    {"DepthToSpace SpaceToDepth", blocks, 2},
    {"ReverseSequence", reverse_sequence},
};

}  // namespace
}  // namespace nodediff::synthesis
