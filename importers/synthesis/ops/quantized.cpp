// Quantisation, and operators that compute on quantised tensors.
#include <algorithm>
#include <cmath>

#include "importers/synthesis/grids.h"

namespace nodediff::synthesis {

Tensor codes(Dice& dice, DType dtype, const Shape& shape) {
  const double share = bits_of(dtype) == 8 ? 0.49 : bits_of(dtype) == 32 ? 0x1p-20 : 1;
  return dice.between(dtype, shape, share * lowest_of(dtype), std::floor(share * highest_of(dtype)));
}

Tensor scales(Dice& dice, DType dtype, const Shape& shape, double scale) {
  const double power = std::exp2(std::round(std::log2(scale)));
  return dice.chance(0.2) ? dice.between(dtype, shape, power, power) : dice.between(dtype, shape, scale / 2, scale * 2);
}

Grid grid_of(Draw& d, DType dtype, double scale, const Shape& shape) {
  const Term step = d.parameter(scales(d, DType::Float32, shape, scale));
  return {step, d.parameter(is_integer(dtype) && d.chance(0.6) ? codes(d, dtype, shape) : Tensor::zeros(dtype, shape))};
}

namespace {

Term linear(Draw& d) {
  const bool quantises = d.op_type() == "QuantizeLinear";
  const Term x = d.operand({.spread = quantises ? Spread::Mild : Spread::Wide});
  Draw::need(!quantises || is_real(x.dtype()));
  Shape shape;
  Settings settings;
  if (d.opset() >= 13 && x.rank() > 1 && x.size() > 0 && d.chance(0.5)) {
    const std::int64_t axis = d.axis(x.rank());
    const std::int64_t block = d.opset() >= 21 && d.chance(0.4) ? d.integer(2, 3) : 0;
    shape = block > 0 ? resized(x.shape(), axis, (x[axis] + block - 1) / block) : Shape{x[axis]};
    settings.emplace_back("axis", axis);
    if (block > 0) settings.emplace_back("block_size", block);
  }
  const DType dtype = quantises ? d.any_dtype(2) : x.dtype();
  const DType real = quantises ? x.dtype() : d.opset() >= 19 && d.chance(0.2) ? DType::Float16 : DType::Float32;
  const Term scale = d.parameter(scales(d, real, shape, 0.05));
  // The zero point of int32 and of real types must be zero.
  const bool is_offset = is_integer(dtype) && dtype != DType::Int32;
  const Term zero =
      d.chance(0.8) ? d.parameter(is_offset ? codes(d, dtype, shape) : Tensor::zeros(dtype, shape)) : Term();
  return d.node({x, scale, zero}, settings);
}

Term dynamic(Draw& d) { return d.node({d.operand({0, 4, false})}, {}, 3); }

Term product(Draw& d, Term a, const Shape& shape, std::int64_t columns, const Settings& settings) {
  const DType dtype = d.chance(0.5) ? a.dtype() : DType::Int8;
  const Tensor values = codes(d, dtype, shape);
  const Term b = d.chance(0.8) ? d.constant(values) : d.input(values);
  const Grid of_a = grid_of(d, a.dtype(), 0.05);
  const bool convolves = !settings.empty();
  const Shape each = (convolves || shape.size() == 2) && d.chance(0.4) ? Shape{columns} : Shape();
  const Term zero = d.parameter(d.chance(0.5) ? codes(d, dtype, each) : Tensor::zeros(dtype, each));
  if (d.op_type().ends_with("Integer"))
    return d.node({a, b, d.chance(0.7) ? of_a.zero : Term(), d.chance(0.7) ? zero : Term()}, settings);
  const Term scale = d.parameter(scales(d, DType::Float32, each, 0.05));
  const Grid of_y = grid_of(d, a.dtype(), 0.5);
  const Term bias = convolves && d.chance(0.5) ? d.constant(codes(d, DType::Int32, {columns})) : Term();
  return d.node({a, of_a.scale, of_a.zero, b, scale, zero, of_y.scale, of_y.zero, bias}, settings);
}

Term matmul(Draw& d) {
  const Term a = d.operand({2, 4, false});
  Draw::need(is_integer(a.dtype()));
  const std::int64_t columns = d.pick({1, 2, 3, 9, 17});
  return product(d, a, joined(d.narrowed(part(a.shape(), 0, -2)), {a[-1], columns}), columns, {});
}

Term conv(Draw& d) {
  const Term x = feature_map(d, Spread::Wide);
  Sliding sliding = sliding_over(d, part(x.shape(), 2));
  const std::int64_t group = d.chance(0.6) ? 1 : d.divisor(x[1]);
  const std::int64_t filters = group * d.integer(1, 3);
  sliding.settings.emplace_back("group", group);
  return product(d, x, joined({filters, x[1] / group}, sliding.kernel), filters, sliding.settings);
}

const Operators kRecipes{
    {"QuantizeLinear DequantizeLinear", linear},
    {"DynamicQuantizeLinear", dynamic, 0},
    {"MatMulInteger QLinearMatMul", matmul},
    {"ConvInteger QLinearConv", conv},
};

}  // namespace
}  // namespace nodediff::synthesis
