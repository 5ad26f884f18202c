#include "engine/reference/algorithms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "engine/ir/elements.h"
#include "engine/ir/ops/elementwise.h"
#include "engine/ir/ops/linear.h"
#include "engine/ir/ops/normalization.h"
#include "engine/ir/ops/quantize.h"
#include "engine/ir/statistics.h"
#include "engine/reference/brightness.h"

// docs/budgets.md derives each bound.

namespace nodediff {
namespace {

/// Below this size of each dimension, no library splits a product.
constexpr std::int64_t kLeastSplit = 32;

template <class At>
Tensor bounds_like(const Tensor& output, const At& at) {
  std::vector<double> bounds(output.size());
  for (std::int64_t i = 0; i < output.size(); ++i) {
    const double bound = at(i);
    bounds[i] = bound <= highest_of(DType::Float32) ? bound : 0;
  }
  return Tensor::of_reals(output.dtype() == DType::Float64 ? DType::Float64 : DType::Float32, output.shape(), bounds);
}

bool has_input(const Node& node, std::size_t input) {
  return input < node.inputs.size() && node.inputs[input] != kAbsent;
}

/// The node's first output, were this input another.
std::vector<double> result_with(const Scene& scene, const Node& node, Values inputs, std::size_t input, Value other) {
  inputs[input] = std::move(other);
  const auto result = scene.reference.oracle.evaluate(node, inputs, {.carrier = DType::Float32, .values_only = true});
  return result ? result->values[0].tensor().to_reals() : std::vector<double>();
}

/// The node that makes this input of `node`, if it is such an operator and lies in the window.
template <class T>
const Node* maker_of(const Site& site, const Node* node, std::size_t input = 0) {
  if (node == nullptr || !has_input(*node, input)) return nullptr;
  const NodeId maker = site.scene.graph.edges[node->inputs[input]].producer;
  if (!std::ranges::binary_search(site.window, maker)) return nullptr;
  return site.scene.graph.nodes[maker].op.get_if<T>() ? &site.scene.graph.nodes[maker] : nullptr;
}

double largest_scale(const Value& scales) {
  double largest = 0;
  for (const double scale : scales ? scales.tensor().to_reals() : std::vector<double>())
    largest = std::max(largest, std::fabs(scale));
  return largest;
}

/// The largest step of the dequantiser that makes this input, or 0.
double step_of(const Scene& scene, const Node& node, std::size_t input) {
  const NodeId producer = has_input(node, input) ? scene.graph.edges[node.inputs[input]].producer : kAbsent;
  if (producer == kAbsent || !scene.graph.nodes[producer].op.get_if<op::Dequantize>()) return 0;
  return largest_scale(scene.graph.edges[scene.graph.nodes[producer].inputs[1]].constant);
}

bool is_sum(const Node& node) {
  const auto* binary = node.op.get_if<op::Binary>();
  return binary != nullptr && binary->kind <= op::Binary::Kind::Sub;
}

bool is_requantised(const Site& site) {
  const auto& [scene, node, window] = site;
  return window.size() > 1 && (node.op.traits().product || is_sum(node)) && step_of(scene, node, 0) > 0 &&
         step_of(scene, node, 1) > 0;
}

Reach fixed_point(const Scene& scene, const Node& node, const Values& /*inputs*/, const Tensor& output) {
  const double first = step_of(scene, node, 0);
  const double second = step_of(scene, node, 1);
  const double bound = node.op.traits().product ? first * second : 0x1p-11 * std::max(first, second);
  return {bounds_like(output, [&](std::int64_t) { return bound; })};
}

bool adds_quantised_convolution(const Site& site) {
  const auto is_convolved = [&](std::size_t input) {
    return maker_of<op::Conv>(site, maker_of<op::Quantize>(site, maker_of<op::Dequantize>(site, &site.node, input)));
  };
  return is_sum(site.node) && (is_convolved(0) || is_convolved(1));
}

Reach unrounded_addend(const Scene& scene, const Node& node, const Values& /*inputs*/, const Tensor& output) {
  const double bound = std::max(step_of(scene, node, 0), step_of(scene, node, 1)) / 2;
  return {bounds_like(output, [&](std::int64_t) { return bound; })};
}

bool adds_half_bias(const Site& site) {
  const auto& [scene, node, window] = site;
  const bool biased = node.op.get_if<op::Conv>() || node.op.get_if<op::ConvTranspose>() || node.op.get_if<op::Gemm>();
  return biased && has_input(node, 2) && is_half(scene.reference.dtype(node.outputs[0]));
}

Reach late_bias(const Scene& scene, const Node& node, const Values& inputs, const Tensor& output) {
  const std::vector<double> sums = result_with(scene, node, inputs, 2, {});
  if (std::ssize(sums) != output.size()) return {};
  return {bounds_like(output, [&](std::int64_t i) { return spacing_of(output.declared(), sums[i]) / 2; })};
}

std::int64_t taps_of(const Shape& weights) { return element_count(std::span(weights).subspan(2)); }

bool slides_densely(const Site& site) {
  const auto& [scene, node, window] = site;
  const auto* conv = node.op.get_if<op::Conv>();
  return conv != nullptr && std::ranges::all_of(conv->sliding.strides, [](std::int64_t step) { return step == 1; }) &&
         taps_of(scene.reference.get(node.inputs[1]).tensor().shape()) > 1;
}

/// `gains` has, for each position of an output plane, the RMS error there over sqrt(C + 16) u times the norm of one
/// filter's terms. An element may err `spread` times as much as that.
Reach transformed(const Node& node, const Values& inputs, const Tensor& output, const std::vector<double>& gains,
                  double spread, Mixing mixing) {
  const Tensor& input = inputs[0].tensor();
  const Tensor& weights = inputs[1].tensor();
  if (output.size() == 0 || input.size() == 0) return {};
  const Brightness brightness = brightness_of(*node.op.get_if<op::Conv>(), input, weights, mixing);
  const double growth = std::sqrt(static_cast<double>(weights.shape()[1]) + 16) * unit_of(output.declared());
  const auto plane = std::ssize(gains);
  return {
      bounds_like(output,
                  [&](std::int64_t i) { return spread * growth * std::sqrt(brightness.nearby[i]) * gains[i % plane]; }),
      2 * growth * std::sqrt(brightness.mean * squares_of(gains) / static_cast<double>(plane))};
}

Reach transformed_convolution(const Scene& /*scene*/, const Node& node, const Values& inputs, const Tensor& output) {
  // Those of F(6,3) on the points 0, 1, 2 and 1/2, whose tiles' corners err three times as much as their average.
  return transformed(node, inputs, output, std::vector<double>(taps_of(output.shape()), 6), 3 * kSigmas, Mixing::Image);
}

/// How much Winograd's method on these points and infinity magnifies roundings, at each position of a tile.
std::vector<double> gains_in_tile(std::span<const double> points, std::int64_t taps) {
  // The squares of the coefficients of the polynomial whose roots are all the points but one.
  const auto squares_without = [&](std::size_t left_out) {
    std::vector<double> coefficients(points.size() + 1);
    coefficients[0] = 1;
    for (std::size_t root = 0; root < points.size(); ++root) {
      for (std::size_t k = points.size(); k > 0 && root != left_out; --k)
        coefficients[k] -= points[root] * coefficients[k - 1];
    }
    return squares_of(coefficients);
  };
  std::vector<double> gains(points.size() + 2 - taps);
  gains.back() = squares_without(points.size());
  for (std::size_t i = 0; i < points.size(); ++i) {
    double squares = 0;
    for (std::int64_t tap = 0; tap < taps; ++tap) squares += std::pow(points[i], 2 * tap);
    for (const double other : points) squares /= other != points[i] ? std::pow(points[i] - other, 2) : 1;
    for (std::size_t k = 0; k < gains.size(); ++k)
      gains[k] += squares * squares_without(i) * std::pow(points[i], 2 * k);
  }
  for (double& gain : gains) gain = std::sqrt(gain / static_cast<double>(taps));
  return gains;
}

constexpr std::array kFivePoints{0.0, 1.0, -1.0, 2.0, -2.0};
constexpr std::array kWithHalves{0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5};
constexpr std::array kWholePoints{0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0};

/// A tile's worst corner errs from eight to a thousand times as much as its best place. Where it meets a bright part of
/// the image it would be an outlier, so each position has a bound of its own.
template <const auto& kPoints>
Reach on_points(const Scene& /*scene*/, const Node& node, const Values& inputs, const Tensor& output) {
  std::vector<double> gains{0.5};
  for (std::int64_t axis = 2; axis < output.rank(); ++axis) {
    const std::int64_t taps = inputs[1].tensor().shape()[axis];
    if (taps > std::ssize(kPoints)) return {};
    const std::vector<double> in_tile = taps > 1 ? gains_in_tile(kPoints, taps) : std::vector<double>{1};
    for (const double outer : std::exchange(gains, {})) {
      for (std::int64_t i = 0; i < output.shape()[axis]; ++i) gains.push_back(outer * in_tile[i % std::ssize(in_tile)]);
    }
  }
  return transformed(node, inputs, output, gains, kSigmas, Mixing::Tiles);
}

bool is_matrix_product(const Site& site) {
  const auto& [scene, node, window] = site;
  return node.op.get_if<op::MatMul>() || node.op.get_if<op::Gemm>() ||
         (node.op.get_if<op::Conv>() && taps_of(scene.reference.get(node.inputs[1]).tensor().shape()) == 1);
}

Reach strassen(const Scene& /*scene*/, const Node& node, const Values& inputs, const Tensor& output) {
  const Tensor& a = inputs[0].tensor();
  const Tensor& b = inputs[1].tensor();
  if (output.rank() < 2 || output.size() == 0) return {};
  const bool conv = node.op.get_if<op::Conv>();
  const auto* gemm = node.op.get_if<op::Gemm>();
  const std::int64_t columns = conv ? b.shape()[0] : output.shape().back();
  const std::int64_t depth = conv ? b.shape()[1] : gemm != nullptr ? b.size() / columns : a.shape().back();
  if (std::min({columns, depth, output.size() / columns}) < kLeastSplit) return {};
  const double limit = 2 * static_cast<double>(depth) * unit_of(output.declared()) * rms(a.dense()) * rms(b.dense()) *
                       (gemm != nullptr ? std::fabs(gemm->alpha) : 1);
  return {bounds_like(output, [&](std::int64_t) { return 2 * kSigmas * limit; }), limit};
}

bool has_zero_point(const Site& site) { return site.node.op.get_if<op::Dequantize>() && has_input(site.node, 2); }

Reach distributed_scale(const Scene& scene, const Node& node, const Values& inputs, const Tensor& output) {
  if (is_all_zeros(inputs[2].tensor().dense())) return {};
  const Tensor& codes = inputs[0].tensor();
  const std::vector<double> shifts = result_with(scene, node, inputs, 0, Tensor::zeros(codes.dtype(), codes.shape()));
  if (std::ssize(shifts) != output.size()) return {};
  return {bounds_like(output, [&](std::int64_t i) { return 2 * unit_of(output.declared()) * std::fabs(shifts[i]); })};
}

DType codes_of(const Scene& scene, const Node& node) {
  return scene.reference.dtype(node.op.get_if<op::Quantize>() ? node.outputs[0] : node.inputs[0]);
}

bool quantises_to_integers(const Site& site) {
  const Node& node = site.node;
  const bool quantises =
      node.op.get_if<op::Quantize>() || (node.op.get_if<op::Dequantize>() && maker_of<op::Quantize>(site, &node));
  return quantises && is_integer(codes_of(site.scene, node)) && bits_of(codes_of(site.scene, node)) <= 16;
}

/// The ends are rounded, a scale and a shift are derived from them, and the sum is as large as the whole range.
Reach by_range_ends(const Scene& scene, const Node& node, const Values& inputs, const Tensor& output) {
  const double range = std::ldexp(largest_scale(inputs[1]), bits_of(codes_of(scene, node)));
  return {bounds_like(output, [&](std::int64_t) { return 4 * unit_of(DType::Float32) * range; })};
}

bool is_softmax(const Site& site) {
  const auto* softmax = site.node.op.get_if<op::Softmax>();
  return softmax != nullptr && !softmax->log;
}

bool takes_exponentials(const Site& site) {
  using enum op::Unary::Kind;
  const auto* unary = site.node.op.get_if<op::Unary>();
  return is_softmax(site) || (unary != nullptr && (unary->kind == Exp || unary->kind == Swish || unary->kind == Mish ||
                                                   unary->kind == Softplus));
}

Reach clamped_exponent(const Scene& /*scene*/, const Node& /*node*/, const Values& /*inputs*/, const Tensor& output) {
  if (output.declared() == DType::Float64) return {};
  return {bounds_like(output, [](std::int64_t) { return std::exp(-80.0); })};
}

Reach unshifted_exponent(const Scene& /*scene*/, const Node& /*node*/, const Values& inputs, const Tensor& output) {
  // Beyond this the method loses too much to be called right, as in a row that is all masked.
  constexpr double kLargestLogit = 128;
  const std::vector<double> x = inputs[0].tensor().to_reals();
  const std::vector<double> y = output.to_reals();
  return {bounds_like(output, [&](std::int64_t i) {
    return 4 * unit_of(output.declared()) * std::min(std::fabs(x[i]), kLargestLogit) * y[i];
  })};
}

bool takes_erf(const Site& site) {
  const auto* unary = site.node.op.get_if<op::Unary>();
  return unary != nullptr && (unary->kind == op::Unary::Kind::Erf || unary->kind == op::Unary::Kind::Gelu);
}

Reach powered_erf(const Scene& /*scene*/, const Node& node, const Values& inputs, const Tensor& output) {
  if (output.declared() == DType::Float64) return {};
  const bool gelu = node.op.get_if<op::Unary>()->kind == op::Unary::Kind::Gelu;
  const std::vector<double> x = inputs[0].tensor().to_reals();
  return {bounds_like(output, [&](std::int64_t i) {
    const double size = std::fabs(x[i]);
    return unit_of(output.declared()) * 48 *
           (gelu ? size / 2 * std::erfc(size / std::numbers::sqrt2) : std::erfc(size));
  })};
}

using enum Algorithm::Fused;

/// Where several could explain a window's errors, the first is named, so they go from coarse to fine.
constexpr Algorithm kAlgorithms[]{
    {Code::UnroundedAddend, adds_quantised_convolution, unrounded_addend, 1.0 / 3, Last},
    {Code::FixedPoint, is_requantised, fixed_point, 1.0 / 6, First},
    {Code::LateBias, adds_half_bias, late_bias, 0.5, First},
    {Code::Winograd, slides_densely, transformed_convolution, 1 / kSigmas / 2, First},
    {Code::Winograd, slides_densely, on_points<kFivePoints>, 1 / kSigmas / 2, Never},
    {Code::Winograd, slides_densely, on_points<kWithHalves>, 1 / kSigmas / 2, Never},
    {Code::Winograd, slides_densely, on_points<kWholePoints>, 1 / kSigmas / 2, Never},
    {Code::Strassen, is_matrix_product, strassen, 1 / kSigmas / 2, Never},
    {Code::DistributedScale, has_zero_point, distributed_scale, 0.5, First},
    {Code::RangeEnds, quantises_to_integers, by_range_ends, 1 / kSigmas, First},
    {Code::PolynomialErf, takes_erf, powered_erf, 0.25, First},
    {Code::UnshiftedExponent, is_softmax, unshifted_exponent, 0.25, Never},
    {Code::ClampedExponent, takes_exponentials, clamped_exponent, 0.5, Never},
};

}  // namespace

std::span<const Algorithm> legal_algorithms() { return kAlgorithms; }

Tensor widened_margin(const Site& site, unsigned algorithms, const Values& inputs, Tensor margin) {
  for (unsigned i = 0; i < std::size(kAlgorithms); ++i) {
    if ((algorithms >> i & 1U) == 0 || !kAlgorithms[i].applies(site)) continue;
    const Tensor& input = inputs[0].tensor();
    const std::vector<double> reach = kAlgorithms[i].reach(site.scene, site.node, inputs, input).bounds.to_reals();
    const std::vector<double> given = margin ? margin.to_reals() : std::vector<double>(reach.size());
    std::vector<double> sums(reach.size());
    std::ranges::transform(reach, given, sums.begin(), std::plus());
    margin = Tensor::of_reals(DType::Float64, input.shape(), sums);
  }
  return margin;
}

}  // namespace nodediff
