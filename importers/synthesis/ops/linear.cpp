// Products, convolutions and pools.
#include <algorithm>
#include <cmath>

#include "engine/support/text.h"
#include "importers/synthesis/draw.h"

namespace nodediff::synthesis {

Term feature_map(Draw& d, Spread spread) {
  const std::int64_t spatial = d.pick({1, 2, 2, 2, 2, 3});
  Shape shape = joined({d.integer(1, 2), d.pick({1, 2, 3, 4, 6, 8, 16})}, d.several(spatial, 1, spatial == 3 ? 4 : 8));
  return d.operand({3, 5, false, spread, 0, std::move(shape)});
}

Sliding sliding_over(Draw& d, const Shape& extents) {
  const bool same = d.chance(0.2);
  const bool padded = !same && d.chance(0.55);
  const bool strided = d.chance(0.45);
  const bool dilated = d.chance(0.25);
  const bool square = d.chance(0.5);
  const bool even = d.chance(0.5);
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape before;
  Shape after;
  for (const std::int64_t extent : extents) {
    // Each window holds an element, and with SAME no pad is negative: the specification defines nothing else.
    const std::int64_t size =
        std::min(square && !kernel.empty() ? kernel[0] : d.pick({1, 2, 3, 3, 3, 4, 5}), extent + (same ? 2 : 0));
    kernel.push_back(size);
    dilations.push_back(dilated && 2 * size - 1 <= extent ? d.pick({1, 2, 2}) : 1);
    strides.push_back(strided ? d.integer(1, same ? std::min<std::int64_t>(size, 3) : 3) : 1);
    before.push_back(even ? (size - 1) / 2 : d.integer(0, size - 1));
    after.push_back(even ? (size - 1) / 2 : d.integer(0, size - 1));
  }
  return {kernel,
          {strided ? Setting("strides", strides) : Setting(), dilated ? Setting("dilations", dilations) : Setting(),
           same            ? Setting("auto_pad", d.pick({"SAME_UPPER", "SAME_LOWER"}))
           : padded        ? Setting("pads", joined(before, after))
           : d.chance(0.2) ? Setting("auto_pad", "VALID")
                           : Setting()},
          padded || !std::ranges::equal(strides, kernel, std::less_equal())};
}

namespace {

double unit_sum_of(std::int64_t terms) { return 1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(terms, 1))); }

Term conv(Draw& d) {
  const Term x = feature_map(d);
  Sliding sliding = sliding_over(d, part(x.shape(), 2));
  const std::int64_t group = d.chance(0.6) ? 1 : d.pick({x[1], d.divisor(x[1])});
  const std::int64_t filters =
      d.chance(0.4) ? x[1] : group * (group > 2 ? d.integer(1, 2) : d.pick({1, 2, 3, 4, 8, 16}));
  const Shape shape = joined({filters, x[1] / group}, sliding.kernel);
  const Term weights = d.weights(x.dtype(), shape, unit_sum_of(element_count(shape) / filters));
  const Term bias = d.chance(0.6) ? d.weights(x.dtype(), {filters}) : Term();
  if (group > 1) sliding.settings.emplace_back("group", group);
  if (d.chance(0.8)) sliding.settings.emplace_back("kernel_shape", sliding.kernel);
  return d.node({x, weights, bias}, sliding.settings);
}

Term conv_transpose(Draw& d) {
  const Term x = feature_map(d);
  Draw::need(x.size() <= 600);
  const std::int64_t spatial = x.rank() - 2;
  const Shape kernel = d.several(spatial, 1, 3);
  const Shape strides = d.several(spatial, 1, d.pick({1, 2, 3}));
  const std::int64_t group = d.chance(0.6) ? 1 : d.divisor(x[1]);
  const std::int64_t each = d.integer(1, group > 2 ? 1 : 3);
  Shape pads(2 * spatial);
  Shape extra(spatial);
  for (std::int64_t i = 0; i < 2 * spatial; ++i)
    pads[i] = d.integer(0, (kernel[i % spatial] - (i < spatial ? 0 : 1)) / 2);
  for (std::int64_t i = 0; i < spatial; ++i) extra[i] = d.integer(0, strides[i] - 1);
  // Before opset 11, the text puts the odd pad on the other side.
  const bool same = d.opset() >= 11 && d.chance(0.15) && std::ranges::equal(strides, kernel, std::less_equal());
  const Term weights = d.weights(x.dtype(), joined({x[1], each}, kernel), unit_sum_of(x[1] / group));
  return d.node({x, weights, d.chance(0.5) ? d.weights(x.dtype(), {each * group}) : Term()},
                {{"kernel_shape", kernel},
                 {"strides", strides},
                 {"group", group},
                 same ? Setting("auto_pad", d.pick({"SAME_UPPER", "SAME_LOWER"})) : d.maybe({"pads", pads}),
                 same ? Setting() : d.maybe({"output_padding", extra}),
                 d.chance(0.25) ? Setting("dilations", d.several(spatial, 1, 2)) : Setting()});
}

Term deform_conv(Draw& d) {
  const Shape kernel = d.several(2, 1, 3);
  const Shape places = d.several(2, 1, 4);
  const std::int64_t groups = d.integer(1, 2);
  const Term x =
      d.operand_of({d.integer(1, 2), 2 * d.integer(1, 2), places[0] + kernel[0] - 1, places[1] + kernel[1] - 1});
  const std::int64_t taps = groups * kernel[0] * kernel[1];
  const std::int64_t group = d.integer(1, 2);
  return d.node({x, d.weights(x.dtype(), {2, x[1] / group, kernel[0], kernel[1]}),
                 d.partner(x.dtype(), joined({x[0], 2 * taps}, places), Spread::Plain),
                 d.chance(0.5) ? d.weights(x.dtype(), {2}) : Term(),
                 d.chance(0.5) ? d.partner(x.dtype(), joined({x[0], taps}, places), Spread::Plain) : Term()},
                {{"kernel_shape", kernel}, {"offset_group", groups}, {"group", group}});
}

Term pool(Draw& d) {
  const bool selects = d.op_type() == "MaxPool";
  const Term x = feature_map(d, selects ? Spread::Wide : Spread::Mild);
  Sliding sliding = sliding_over(d, part(x.shape(), 2));
  const bool padded_by_rule = sliding.settings[2].attribute && sliding.settings[2].attribute->name == "auto_pad";
  const bool may_round_up = !padded_by_rule && (d.opset() >= 22 || !sliding.may_overshoot);
  const bool with_indices = selects && d.opset() >= 8 && d.chance(d.is_lone() ? 0.35 : 0.1);
  for (const Setting& setting : Settings{{"kernel_shape", sliding.kernel},
                                         may_round_up && d.chance(0.3) ? Setting("ceil_mode", 1) : Setting(),
                                         d.flag("count_include_pad"),
                                         with_indices ? d.flag("storage_order") : Setting(),
                                         d.maybe("p", {1, 3})})
    sliding.settings.push_back(setting);
  return d.node({x}, sliding.settings, with_indices ? 2 : 1);
}

Term global_pool(Draw& d) { return d.node({feature_map(d)}, {d.maybe("p", {1, 3})}); }

Term max_unpool(Draw& d) {
  const Term x = d.operand({3, 4, false});
  const Shape kernel = d.several(x.rank() - 2, 1, 3);
  Shape places = d.permutation(x.size() * element_count(kernel));
  places.resize(x.size());
  return d.node({x, d.fed_parameter(Tensor::of_integers(DType::Int64, x.shape(), places))},
                {{"kernel_shape", kernel}, {"strides", kernel}});
}

Term matmul(Draw& d) {
  const Term x = d.operand({1, 4, true, Spread::Mild});
  const bool on_left = d.chance(0.8);
  const std::int64_t depth = on_left || x.rank() == 1 ? x[-1] : x[-2];
  const std::int64_t width = d.pick<std::int64_t>({depth, 1, 2, 3, 5, 8, 17});
  Shape shape = d.chance(0.1) ? Shape{depth} : on_left ? Shape{depth, width} : Shape{width, depth};
  if (shape.size() == 2 && d.chance(0.35))
    shape = joined(x.rank() > 2 ? d.narrowed(part(x.shape(), 0, -2)) : d.several(1, 1, 3), shape);
  const Term y =
      d.chance(0.6) ? d.weights(x.dtype(), shape, unit_sum_of(depth)) : d.partner(x.dtype(), shape, Spread::Plain);
  return d.node(on_left ? Terms{x, y} : Terms{y, x});
}

Term gemm(Draw& d) {
  const Term x = d.operand({2, 2, true, Spread::Mild});
  const bool turn_a = d.chance(0.3);
  const bool turn_b = d.chance(0.5);
  const std::int64_t depth = x[turn_a ? 0 : 1];
  const std::int64_t width = d.pick<std::int64_t>({depth, 1, 2, 3, 8, 17});
  const Term b = d.weights(x.dtype(), turn_b ? Shape{width, depth} : Shape{depth, width}, unit_sum_of(depth));
  const Shape added = d.chance(0.5) ? Shape{width} : d.narrowed({x[turn_a ? 1 : 0], width});
  const Term c = d.opset() < 11 || d.chance(0.7) ? d.weights(x.dtype(), added) : Term();
  const double half = is_real(x.dtype()) ? 0.5 : 3;
  return d.node({x, b, c}, {turn_a ? Setting("transA", 1) : Setting(), turn_b ? Setting("transB", 1) : Setting(),
                            d.chance(0.3) ? Setting("alpha", d.pick({half, 2.0, -1.0})) : Setting(),
                            d.chance(0.3) ? Setting("beta", d.pick({half, 2.0, 0.0})) : Setting()});
}

/// Any equation: labels may repeat in a term, be shared, be summed or be left to an ellipsis.
Term einsum(Draw& d) {
  const Term x = d.operand({0, 4, false, Spread::Plain});
  const std::string letters = d.chance(0.85) ? "ijklmnop" : "aBcDeFgH";
  const std::int64_t hidden = d.chance(0.25) ? d.integer(0, x.rank()) : -1;
  std::map<char, std::int64_t> extents;
  std::string labels;
  const Shape order = d.permutation(std::ssize(letters));
  const auto new_label = [&](std::int64_t extent) {
    return extents.emplace(letters[order[extents.size() % order.size()]], extent).first->first;
  };
  for (std::int64_t axis = std::max<std::int64_t>(hidden, 0); axis < x.rank(); ++axis)
    labels +=
        !labels.empty() && extents[labels.back()] == x[axis] && d.chance(0.2) ? labels.back() : new_label(x[axis]);
  Names terms{(hidden >= 0 ? "..." : "") + labels};
  Terms inputs{x};
  for (int more = d.pick({0, 1, 1, 1, 2}); more > 0; --more) {
    const bool batched = hidden >= 0 && d.chance(0.7);
    Shape shape = part(x.shape(), 0, batched ? hidden : 0);
    std::string term;
    for (std::int64_t rank = d.integer(1, 3); rank > 0; --rank) {
      const char label =
          !labels.empty() && d.chance(0.65) ? labels[d.integer(0, std::ssize(labels) - 1)] : new_label(d.integer(1, 4));
      if (term.find(label) != std::string::npos) continue;
      term += label;
      shape.push_back(extents[label]);
    }
    labels += term;
    terms.push_back((batched ? "..." : "") + term);
    inputs.push_back(d.partner(x.dtype(), shape, Spread::Plain));
  }
  std::string equation = join(terms, d.chance(0.9) ? "," : ", ");
  if (d.chance(0.75) || equation.empty()) {
    equation += hidden >= 0 ? "->..." : "->";
    for (const std::int64_t at : d.permutation(std::ssize(letters))) {
      const auto uses = std::ranges::count(labels, letters[at]);
      if (uses > 0 && d.chance(uses == 1 ? 0.8 : 0.35)) equation += letters[at];
    }
  }
  return d.node(inputs, {{"equation", equation.c_str()}});
}

Term det(Draw& d) {
  const std::int64_t size = d.pick({1, 2, 3, 5, 12});
  return d.node({d.operand_of(joined(d.several(d.integer(0, 2), 1, 3), {size, size}))});
}

const Operators kRecipes{
    {"Conv", conv, 12},
    {"ConvTranspose", conv_transpose, 2},
    {"DeformConv", deform_conv, 0},
    {"MaxPool AveragePool", pool, 5},
    {"LpPool", pool},
    {"GlobalAveragePool", global_pool, 2},
    {"GlobalMaxPool GlobalLpPool", global_pool},
    {"MaxUnpool", max_unpool},
    {"MatMul", matmul, 10},
    {"Gemm", gemm, 8},
    {"Einsum", einsum, 2},
    {"Det", det, 0},
};

}  // namespace
}  // namespace nodediff::synthesis
