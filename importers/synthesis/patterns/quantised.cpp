// Groups between DequantizeLinear and QuantizeLinear, which optimisers turn into integer kernels.
#include <algorithm>
#include <cmath>

#include "engine/ir/elements.h"
#include "importers/synthesis/grids.h"

namespace nodediff::synthesis {
namespace {

/// Quantises as a calibrating tool would, with one type of code throughout.
class Quantiser {
 public:
  explicit Quantiser(Draw& d) : d_(d), dtype_(d.pick({DType::UInt8, DType::Int8})) {
    if (d.opset() >= 21 && d.bent(2)) dtype_ = d.pick({DType::Int16, DType::UInt16});
  }

  /// One that spans the values.
  Grid grid_for(Term x) const {
    Draw::need(x.dtype() == DType::Float32);
    const DType dtype = d_.bent(2) ? d_.pick({DType::UInt8, DType::Int8}) : dtype_;
    double low = -0.01;
    double high = 0.01;
    for (const double value : x.value().tensor().to_reals()) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
    const double scale = (high - low) / (highest_of(dtype) - lowest_of(dtype)) * d_.usually(1.0, {0.4, 3.0});
    const Term step = d_.parameter(Tensor::of_reals(DType::Float32, d_.bent(1) ? Shape{1} : Shape(),
                                                    {d_.chance(0.2) ? std::exp2(std::ceil(std::log2(scale))) : scale}));
    if (dtype == DType::UInt8 && d_.bent(2)) return {step, {}};
    const double zero = d_.bent(2) ? d_.real(lowest_of(dtype), highest_of(dtype)) : lowest_of(dtype) - low / scale;
    return {step, d_.parameter(Tensor::of_reals(dtype, step.shape(), {zero}))};
  }

  Term rounded(Term x, const Grid& grid) const {
    const Term stored = d_.add("QuantizeLinear", {x, grid.scale, grid.zero});
    const Term scale =
        d_.bent(1) ? d_.scalar(DType::Float32, 1.5 * real_at(grid.scale.value().tensor(), 0)) : grid.scale;
    return d_.add("DequantizeLinear", {stored, scale, grid.zero});
  }
  Term rounded(Term x) const { return rounded(x, grid_for(x)); }

  /// Stored as codes, with a scale for all or for each place on an axis. `used` gets the scales.
  Term weights(const Shape& shape, double size, std::int64_t axis, Tensor* used = nullptr) const {
    const bool narrow = d_.opset() >= 21 && d_.bent(2);
    const DType dtype =
        narrow ? d_.pick({DType::Int4, DType::UInt4}) : d_.pick({DType::Int8, DType::Int8, DType::UInt8});
    const bool each = d_.opset() >= 13 && shape.size() > 1 && d_.chance(0.4);
    if (each && d_.bent(2)) axis = d_.integer(0, std::ssize(shape) - 1);
    const Shape spread = each ? Shape{shape[(axis + std::ssize(shape)) % std::ssize(shape)]} : Shape();
    const Tensor steps = scales(d_, DType::Float32, spread, size / (narrow ? 4 : 32));
    if (used != nullptr) *used = steps;
    const Term zero = d_.bent() ? Term()
                                : d_.parameter(is_signed(dtype) && !d_.bent(2) ? Tensor::zeros(dtype, spread)
                                                                               : codes(d_, dtype, spread));
    return d_.add("DequantizeLinear", {d_.constant(codes(d_, dtype, shape)), d_.parameter(steps), zero},
                  {each ? Setting("axis", axis) : Setting()});
  }

  Term bias(const Shape& shape, const Grid& of_input, const Tensor& of_weights) const {
    if (d_.bent()) return d_.constant(d_.elements(DType::Float32, shape, Spread::Plain));
    std::vector<double> steps = of_weights.to_reals();
    const double factor = real_at(of_input.scale.value().tensor(), 0) * d_.usually(1.0, {2.0, 0.3});
    for (double& step : steps) step *= factor;
    const Term scale = d_.parameter(Tensor::of_reals(DType::Float32, of_weights.shape(), steps));
    const Term zero = d_.chance(0.5) ? d_.parameter(Tensor::zeros(DType::Int32, scale.shape())) : Term();
    return d_.add("DequantizeLinear", {d_.constant(codes(d_, DType::Int32, shape)), scale, zero},
                  {scale.rank() > 0 ? Setting("axis", std::ssize(shape) - 1) : Setting()});
  }

 private:
  Draw& d_;
  DType dtype_;
};

Term perhaps_clipped(Draw& d, Term x) { return d.chance(0.3) ? d.apply("Relu Clip", x) : x; }

Term quantised_layer(Draw& d) {
  const Quantiser quantiser(d);
  const bool convolves = d.chance(0.5);
  const Term x = convolves ? feature_map(d, Spread::Plain) : d.operand({2, d.pick({2, 3}), false, Spread::Plain});
  const Grid grid = quantiser.grid_for(x);
  Tensor of_weights;
  const Draw::Supplier stored = [&](const Shape& shape, double size) {
    return of_weights ? quantiser.bias(shape, grid, of_weights)
                      : quantiser.weights(shape, size, convolves ? 0 : -1, &of_weights);
  };
  const Term y = d.apply(convolves       ? "Conv Conv Conv ConvTranspose"
                         : x.rank() == 2 ? "MatMul Gemm Gemm"
                                         : "MatMul",
                         quantiser.rounded(x, grid), d.bent(2) ? nullptr : stored);
  return d.bent() ? y : quantiser.rounded(perhaps_clipped(d, y));
}

Term quantised_operator(Draw& d) {
  const Quantiser quantiser(d);
  const Term x = d.chance(0.4) ? feature_map(d, Spread::Plain) : d.operand({1, 4, false, Spread::Plain});
  const Grid grid = quantiser.grid_for(x);
  const Draw::Supplier likewise = [&](const Shape& shape, double size) {
    return d.chance(0.3) ? quantiser.weights(shape, size, 0)
                         : quantiser.rounded(d.input(d.elements(DType::Float32, shape, Spread::Plain)));
  };
  const Term y = d.apply(d.chance(0.5) ? ""
                                       : "Add Mul Concat Sigmoid LeakyRelu Softmax Where AveragePool GlobalAveragePool "
                                         "MaxPool Resize Split Gather Slice Pad Relu Clip",
                         quantiser.rounded(x, grid), likewise);
  if (y.dtype() != DType::Float32 || d.bent()) return y;
  return d.chance(0.5) ? quantiser.rounded(y, grid) : quantiser.rounded(y);
}

Term quantised_again(Draw& d) {
  const Quantiser quantiser(d);
  Term x = quantiser.rounded(perhaps_clipped(d, d.operand({.may_be_empty = false, .spread = Spread::Mild})));
  if (d.chance(0.4)) x = d.apply("Reshape Transpose Unsqueeze MaxPool Slice", x);
  return d.chance(0.7) ? quantiser.rounded(x) : d.apply("Neg Abs", x);
}

/// Only the weights are quantised, and they may be moved before they are used.
Term quantised_weights(Draw& d) {
  const Quantiser quantiser(d);
  Term weights = quantiser.weights(d.shape(2, 3), 1, -1);
  if (d.chance(0.6)) weights = d.apply("Reshape Transpose Unsqueeze Squeeze Slice Gather", weights);
  const bool multiplies = weights.rank() >= 2 && d.chance(0.6);
  const Term x = d.input(
      d.elements(DType::Float32, multiplies ? Shape{d.integer(1, 3), weights[-2]} : weights.shape(), Spread::Plain));
  return d.add(multiplies ? "MatMul" : "Add", {x, weights});
}

Term quantised_on_the_fly(Draw& d) {
  const Term x = d.operand({2, 3, false, Spread::Plain});
  d.add("DynamicQuantizeLinear", {x}, {}, 3);
  const Terms a = d.results();
  const std::int64_t width = d.pick<std::int64_t>({x[-2], 1, 3, 8});
  const DType dtype = d.pick({DType::Int8, DType::UInt8});
  const Shape each = d.bent() ? d.narrowed({x[-2], width}) : d.chance(0.5) ? Shape{width} : Shape();
  const Term sums = d.add("MatMulInteger", {a[0], d.constant(codes(d, dtype, {x[-1], width})), d.bent() ? Term() : a[2],
                                            d.chance(0.7) ? d.parameter(codes(d, dtype, {})) : Term()});
  const Term scale = d.add("Mul", {a[1], d.parameter(scales(d, DType::Float32, each, 0.03))});
  const Term y = d.add("Mul", {d.add("Cast", {sums}, {{"to", DType::Float32}}), scale});
  return d.chance(0.5) ? d.add("Add", {y, d.weights(DType::Float32, d.bent() ? d.narrowed(y.shape()) : Shape{width})})
                       : y;
}

const Patterns kRecipes{
    {"quantised layer", quantised_layer, 5},        {"quantised operator", quantised_operator, 7},
    {"quantised again", quantised_again, 2},        {"quantised weights", quantised_weights, 2},
    {"quantised on the fly", quantised_on_the_fly},
};

}  // namespace
}  // namespace nodediff::synthesis
