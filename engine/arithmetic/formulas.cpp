#include "engine/arithmetic/formulas.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "engine/arithmetic/accumulators.h"
#include "engine/arithmetic/allowances.h"
#include "engine/arithmetic/winograd.h"
#include "engine/ir/elements.h"
#include "engine/ir/ops/elementwise.h"
#include "engine/ir/ops/normalization.h"
#include "engine/ir/ops/pooling.h"
#include "engine/ir/ops/quantize.h"
#include "engine/ir/ops/quantized.h"
#include "engine/ir/ops/reduction.h"
#include "engine/ir/statistics.h"

namespace nodediff {
namespace {

using Unary = op::Unary::Kind;
using Binary = op::Binary::Kind;

/// Below this size of each dimension, no library splits a product.
constexpr std::int64_t kLeastSplit = 32;
constexpr double kUnit = 0x1p-24;

bool has_input(const Node& node, std::size_t input) {
  return input < node.inputs.size() && node.inputs[input] != kAbsent;
}

bool is_narrow(const Site& site) { return site.result_format() > Format::Float32; }
bool is_single(const Site& site) { return site.result_format() != Format::None; }

PerElement constant(double size) {
  return [size](std::int64_t) { return size; };
}

/// So many times the scale of the element's budget.
PerElement of_scale(const Evaluation& evaluation, double factor) {
  return [budget = evaluation.budget, result = evaluation.result, factor](std::int64_t i) {
    return factor * scale_at(budget, i, real_at(result, i));
  };
}

/// The node that makes this input of `node`, if it is such an operator and lies in the window.
template <class... T>
const Node* maker_of(const Site& site, const Node* node, std::size_t input = 0) {
  if (node == nullptr || !has_input(*node, input) || !site.is_inside(node->inputs[input])) return nullptr;
  const Node* maker = site.context.structure.producer(node->inputs[input]);
  return is_any<T...>(*maker) ? maker : nullptr;
}

double largest_of(const Value& values) {
  double largest = 0;
  for (const double value : values ? values.tensor().to_reals() : std::vector<double>())
    largest = std::max(largest, std::fabs(value));
  return largest;
}

// Products and sums.

bool is_product(const Node& node) { return is_any<op::MatMul, op::Gemm, op::Conv, op::ConvTranspose>(node); }
bool is_addition(const Node& node) { return is_kind<op::Binary>(node, {Binary::Add, Binary::Sub}); }

bool sums(const Site& site) {
  const Node& node = site.node();
  return is_single(site) && (node.op.traits().product || has_row_factors(node) ||
                             is_any<op::Reduce, op::Cumulative, op::AveragePool, op::GlobalPool>(node));
}

bool adds_half_bias(const Site& site) {
  return is_product(site.node()) && has_input(site.node(), 2) && site.narrowest_format() >= Format::Float16;
}

bool stores_by_definition(const Site& site) {
  return is_any<op::LayerNormalization, op::RmsNormalization, op::GroupNormalization>(site.node()) && is_narrow(site);
}

bool stores_before_bias(const Site& site) { return stores_by_definition(site) && has_input(site.node(), 2); }

/// What is stored before a bias, input 2, is added may lie within float32's error of a tie.
Reach near_ties(const Site& site, const Evaluation& evaluation) {
  const double bias = has_input(site.node(), 2) ? largest_of(evaluation.inputs[2]) : 0;
  return {
      .noise = [bias, result = evaluation.result, format = site.narrowest_format()](
                   std::int64_t i) { return 2 * spacing_of(format, std::fabs(real_at(result, i)) + bias) / kSigmas; },
      .sparse = true};
}

bool multiplies_halves(const Site& site) { return is_any<op::MatMul, op::Gemm>(site.node()) && is_narrow(site); }

Reach split_sum(const Site& site, const Evaluation& evaluation) {
  if (evaluation.budget.count < 2 * kLeastSplit) return {};
  const double unit = kRmsOfRounding * roundoff_of(site.result_format());
  return {.noise = [unit, norm = norm_of_terms(evaluation), result = evaluation.result](
                       std::int64_t i) { return unit * std::hypot(norm(i), real_at(result, i) / std::numbers::sqrt2); },
          .peak = 2};
}

std::int64_t taps_of(const Site& site) {
  const Shape weights = site.context.reference.get(site.node().inputs[1]).tensor().shape();
  return element_count(std::span(weights).subspan(2));
}

bool overlaps_halves(const Site& site) {
  return is_any<op::ConvTranspose>(site.node()) && is_narrow(site) && taps_of(site) > 1;
}

/// A product stores each tap's share in the half type, and col2im adds those up in it.
Reach split_by_taps(const Site& site, const Evaluation& evaluation) {
  const auto channels = static_cast<double>(evaluation.inputs[1].tensor().shape()[0]) /
                        static_cast<double>(site.node().op.get_if<op::ConvTranspose>()->group);
  const double additions = static_cast<double>(evaluation.budget.count) / channels;
  const double unit = kRmsOfRounding * roundoff_of(site.result_format());
  return {.noise =
              [=, norm = norm_of_terms(evaluation), result = evaluation.result](std::int64_t i) {
                // The partial sums rise toward the result, and stray from that line as a random walk does.
                return unit * std::hypot(norm(i) * std::sqrt(1 + additions / 6),
                                         real_at(result, i) * std::sqrt(additions / 3));
              },
          .peak = 2};
}

bool slides_densely(const Site& site) {
  const auto* conv = site.node().op.get_if<op::Conv>();
  return conv != nullptr && std::ranges::all_of(conv->sliding.strides, [](std::int64_t size) { return size == 1; }) &&
         taps_of(site) > 1;
}

bool slides_narrowly(const Site& site) { return slides_densely(site) && site.narrowest_format() > Format::Float32; }
/// With the 8 bits of bfloat16, larger tiles leave nothing of the result.
bool slides_with_11_bits(const Site& site) {
  return slides_narrowly(site) && site.narrowest_format() < Format::BFloat16;
}

constexpr std::array<double, 0> kUnknownPoints{};
constexpr std::array kThreePoints{0.0, 1.0, -1.0};
constexpr std::array kFivePoints{0.0, 1.0, -1.0, 2.0, -2.0};
constexpr std::array kWithHalves{0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5};
constexpr std::array kWholePoints{0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0};

template <const auto& kPoints>
Reach winograd(const Site& site, const Evaluation& evaluation) {
  const auto channels = static_cast<double>(evaluation.inputs[1].tensor().shape()[1]);
  return transformed_convolution(*site.node().op.get_if<op::Conv>(), evaluation, kPoints,
                                 std::sqrt(channels + 16) * unit_of(evaluation.result.declared()));
}

/// Both transformed operands and their product are stored in the narrow format.
template <const auto& kPoints>
Reach narrow_winograd(const Site& site, const Evaluation& evaluation) {
  Reach reach =
      transformed_convolution(*site.node().op.get_if<op::Conv>(), evaluation, kPoints,
                              2 * std::numbers::sqrt3 * kRmsOfRounding * roundoff_of(site.narrowest_format()));
  // The filters' roundings are the same at every pixel.
  reach.shared = Reach::Shared::Slope;
  return reach;
}

bool is_matrix_product(const Site& site) {
  return is_any<op::MatMul, op::Gemm>(site.node()) || (is_any<op::Conv>(site.node()) && taps_of(site) == 1);
}

Reach strassen(const Site& site, const Evaluation& evaluation) {
  const Tensor& a = evaluation.inputs[0].tensor();
  const Tensor& b = evaluation.inputs[1].tensor();
  const Tensor& result = evaluation.result;
  if (result.rank() < 2 || result.size() == 0) return {};
  const std::int64_t columns = is_any<op::Conv>(site.node()) ? b.shape()[0] : result.shape().back();
  if (std::min({columns, evaluation.budget.count, result.size() / columns}) < kLeastSplit) return {};
  const auto* gemm = site.node().op.get_if<op::Gemm>();
  return {.noise = constant(static_cast<double>(evaluation.budget.count) * unit_of(result.declared()) * rms(a.dense()) *
                            rms(b.dense()) * (gemm != nullptr ? std::fabs(gemm->alpha) : 1)),
          .peak = 4};
}

/// Each partial sum loses up to 2 u of itself. They grow toward the result, and stray by about the terms' norm.
Reach truncating(const Site& /*site*/, const Evaluation& evaluation) {
  const Budget& budget = evaluation.budget;
  if (!budget.terms || budget.composite || budget.accumulator != Accumulator::Nearest) return {};
  return {.bias = [budget, result = evaluation.result](std::int64_t i) {
    const double norm = budget.squares ? std::sqrt(real_at(budget.squares, i) * budget.squares_factor) : 0;
    return static_cast<double>(budget.count) * unit_of(result.declared()) * (std::fabs(real_at(result, i)) + 2 * norm);
  }};
}

/// Its budget counts the roundings of one float32 kernel, and here they are all narrow.
Reach narrow_operations(const Site& site, const Evaluation& evaluation) {
  const Budget& budget = evaluation.budget;
  if (budget.composite || budget.terms) return {};
  const double unit = roundoff_of(std::max(site.result_format(), Format::Float16));
  if (const auto* softmax = site.node().op.get_if<op::Softmax>(); softmax != nullptr && softmax->log) {
    // A whole row moves with the rounding of what is taken off it, however near to zero that leaves an element.
    return {.noise = [unit, own = of_scale(evaluation, unit / 2), x = evaluation.inputs[0].tensor().dense(),
                      y = evaluation.result](
                         std::int64_t i) { return std::hypot(own(i), unit / 2 * (real_at(x, i) - real_at(y, i))); },
            .bias = of_scale(evaluation, unit / 4),
            .shared = Reach::Shared::Mean};
  }
  const Reach::Shared shared = site.node().op.traits().elementwise ? Reach::Shared::Nothing
                               : budget.fitted > 0                 ? Reach::Shared::Mean
                                                                   : Reach::Shared::Slope;
  return {.noise = of_scale(evaluation, unit / 2),
          .bias = budget.fitted > 0 ? PerElement() : of_scale(evaluation, unit / 4),
          .shared = shared};
}

Reach half_accumulator(const Site& site, const Evaluation& evaluation) {
  if (!evaluation.budget.terms || evaluation.budget.composite) return narrow_operations(site, evaluation);
  return accumulated_in({precision_of(std::max(site.result_format(), Format::Float16)), 1, false}, evaluation);
}

bool multiplies_float8(const Site& site) {
  const auto has_float8_codes = [&](ValueId edge) {
    // A dequantiser's scale is applied after the product.
    if (const Node* maker = site.context.structure.producer(edge); maker != nullptr && maker->op.traits().dequantize)
      return !is_integer(site.context.graph.edges[maker->inputs[0]].type.dtype);
    const Tensor factor = site.context.reference.get(edge).tensor().dense();
    return is_representable(factor, Format::Float8E4M3) || is_representable(factor, Format::Float8E5M2);
  };
  return is_product(site.node()) && is_single(site) &&
         std::ranges::all_of(std::span(site.node().inputs).first(2), has_float8_codes);
}

Reach float8_accumulator(const Site& /*site*/, const Evaluation& evaluation) {
  return accumulated_in({14, 32, true}, evaluation);
}

// Quantisers.

/// The largest step of the dequantiser that makes this input, or 0.
double step_of(const Site& site, std::size_t input) {
  const Node* maker =
      has_input(site.node(), input) ? site.context.structure.producer(site.node().inputs[input]) : nullptr;
  if (maker == nullptr || !is_any<op::Dequantize>(*maker)) return 0;
  return largest_of(site.context.graph.edges[maker->inputs[1]].constant);
}

bool is_requantised(const Site& site) {
  const Node& node = site.node();
  if (is_any<op::IntegerProduct>(node)) return node.op.traits().discretises;
  return site.window.size() > 1 && (node.op.traits().product || is_addition(node)) && step_of(site, 0) > 0 &&
         step_of(site, 1) > 0;
}

Reach fixed_point(const Site& site, const Evaluation& /*evaluation*/) {
  const double first = step_of(site, 0);
  const double second = step_of(site, 1);
  if (first == 0) return {};
  return {.bias = constant(site.node().op.traits().product ? first * second : 0x1p-11 * std::max(first, second))};
}

bool adds_quantised_convolution(const Site& site) {
  const auto is_convolved = [&](std::size_t input) {
    return maker_of<op::Conv>(site, maker_of<op::Quantize>(site, maker_of<op::Dequantize>(site, &site.node(), input)));
  };
  return is_addition(site.node()) && (is_convolved(0) || is_convolved(1));
}

Reach unrounded_addend(const Site& site, const Evaluation& /*evaluation*/) {
  return {.noise = constant(std::max(step_of(site, 0), step_of(site, 1)) / 6)};
}

bool has_zero_point(const Site& site) { return is_any<op::Dequantize>(site.node()) && has_input(site.node(), 2); }

Reach distributed_scale(const Site& /*site*/, const Evaluation& evaluation) {
  const double shift = largest_of(evaluation.inputs[2]) * largest_of(evaluation.inputs[1]);
  return {.bias = shift > 0 ? constant(2 * unit_of(evaluation.result.declared()) * shift) : PerElement()};
}

DType codes_of(const Site& site) {
  return site.context.reference.dtype(is_any<op::Quantize>(site.node()) ? site.node().outputs[0]
                                                                        : site.node().inputs[0]);
}

bool quantises_to_integers(const Site& site) {
  const Node& node = site.node();
  return (is_any<op::Quantize>(node) || (is_any<op::Dequantize>(node) && maker_of<op::Quantize>(site, &node))) &&
         is_integer(codes_of(site)) && bits_of(codes_of(site)) <= 16;
}

/// The ends are rounded, a scale and a shift are derived from them, and the sum is as large as the whole range.
Reach by_range_ends(const Site& site, const Evaluation& evaluation) {
  return {.bias = constant(4 * kUnit * std::ldexp(largest_of(evaluation.inputs[1]), bits_of(codes_of(site))))};
}

/// Whether a dequantiser makes it, which only casts and nodes that move data may follow.
bool is_dequantised(const Structure& structure, ValueId edge) {
  const Node* maker = structure.producer(edge);
  if (maker == nullptr || maker->inputs.empty()) return false;
  const OpTraits& traits = maker->op.traits();
  return traits.dequantize || ((traits.moves || traits.cast) && is_dequantised(structure, maker->inputs[0]));
}

// Elementary functions.

bool is_softmax(const Site& site) {
  const auto* softmax = site.node().op.get_if<op::Softmax>();
  return softmax != nullptr && !softmax->log;
}

bool takes_exponentials(const Site& site) {
  return is_single(site) && (is_softmax(site) ||
                             is_kind<op::Unary>(site.node(), {Unary::Exp, Unary::Swish, Unary::Mish, Unary::Softplus}));
}

Reach clamped_exponent(const Site& /*site*/, const Evaluation& /*evaluation*/) {
  return {.bias = constant(std::exp(-80.0))};
}

Reach unshifted_exponent(const Site& /*site*/, const Evaluation& evaluation) {
  // Beyond this the method loses too much to be called right, as in a row that is all masked.
  static constexpr double kLargestLogit = 128;
  return {.bias = [x = evaluation.inputs[0].tensor().dense(), y = evaluation.result](std::int64_t i) {
    return 4 * unit_of(y.declared()) * std::min(std::fabs(real_at(x, i)), kLargestLogit) * real_at(y, i);
  }};
}

bool takes_erf(const Site& site) {
  return is_single(site) && is_kind<op::Unary>(site.node(), {Unary::Erf, Unary::Gelu});
}

/// An error of the error function at its argument, in the node's result.
Reach in_erf(const Site& site, const Evaluation& evaluation, double (*error)(double)) {
  return {.bias = [x = evaluation.inputs[0].tensor().dense(), gelu = is_kind<op::Unary>(site.node(), {Unary::Gelu}),
                   error](std::int64_t i) {
    const double size = std::fabs(real_at(x, i));
    return gelu ? size / 2 * error(size / std::numbers::sqrt2) : error(size);
  }};
}

Reach powered_erf(const Site& site, const Evaluation& evaluation) {
  return in_erf(site, evaluation, [](double x) { return 48 * kUnit * std::erfc(x); });
}

/// A Gelu, or an Erf or Tanh to which something is added.
bool is_gelu(const Site& site) {
  const Graph& graph = site.context.graph;
  const Node& node = site.node();
  if (!is_kind<op::Unary>(node, {Unary::Erf, Unary::Tanh}) || node.outputs[0] == kAbsent)
    return is_kind<op::Unary>(node, {Unary::Gelu, Unary::GeluTanh});
  return std::ranges::any_of(graph.edges[node.outputs[0]].readers,
                             [&](NodeId reader) { return is_kind<op::Binary>(graph.nodes[reader], {Binary::Add}); });
}

bool takes_tanh_for_erf(const Site& site) {
  return site.arithmetic.has(Formula::TanhGelu) && is_kind<op::Unary>(site.node(), {Unary::Erf, Unary::Gelu});
}

/// A runtime that settles for tanh, which is off by up to 3.6e-4, may settle for a tanh that is as far off.
Reach approximate_tanh(const Site& site, const Evaluation& evaluation) {
  return in_erf(site, evaluation, [](double x) { return 3.6e-4 * std::min(x * x / 2, 1.0); });
}

/// It takes an exponential, a logarithm, a sine, a root or a reciprocal.
bool is_elementary(const Site& site) {
  const auto* unary = site.node().op.get_if<op::Unary>();
  if (unary == nullptr)
    return is_kind<op::Binary>(site.node(), {Binary::Div, Binary::Pow}) || has_row_factors(site.node());
  return (unary->kind >= Unary::Reciprocal && unary->kind <= Unary::GeluTanh) || unary->kind == Unary::Swish ||
         (unary->kind >= Unary::Elu && unary->kind <= Unary::Celu);
}

Reach fast_math(const Site& /*site*/, const Evaluation& evaluation) {
  return {.bias = of_scale(evaluation, 0x1p11 * kSigmas * unit_of(evaluation.result.declared()))};
}

// Any operator.

/// A runtime that flushes in a float16 model may do so in its float32 nodes too.
bool holds_float16(const Site& site) {
  const auto is_float16 = [](const Edge& edge) {
    return edge.type.dtype == DType::Float16 || (edge.constant && edge.constant.dtype() == DType::Float16);
  };
  return is_single(site) &&
         (site.narrowest_format() == Format::Float16 || std::ranges::any_of(site.context.graph.edges, is_float16));
}

template <Format kFormat>
bool operates_in(const Site& site) {
  const Node& node = site.node();
  const OpTraits& traits = node.op.traits();
  return site.result_format() == kFormat && !traits.moves && !traits.cast && !traits.discretises && !is_product(node) &&
         !is_kind<op::Binary>(node, {Binary::Add, Binary::Sub, Binary::Mul});
}

/// It multiplies by a number, such as 1/n, that float32 has to spare and a kernel in a half type would round.
bool rounds_a_constant(const Site& site) {
  const Node& node = site.node();
  const auto is_number = [&](ValueId edge) {
    const Value value = site.context.structure.is_fixed(edge) ? site.context.reference.get(edge) : Value();
    int exponent = 0;
    return value && value.tensor().size() == 1 && std::fabs(std::frexp(largest_of(value), &exponent)) != 0.5;
  };
  if (const auto* gemm = node.op.get_if<op::Gemm>()) return gemm->alpha != 1 || gemm->beta != 1;
  if (const auto* unary = node.op.get_if<op::Unary>()) return unary->kind > Unary::Mish;
  if (is_kind<op::Binary>(node, {Binary::Div})) return site.context.structure.is_fixed(node.inputs[1]);
  // Two factors in a row may be folded into one.
  if (is_kind<op::Binary>(node, {Binary::Mul}))
    return site.window.size() > 1 && std::ranges::any_of(node.inputs, is_number);
  return is_any<op::AveragePool, op::GlobalPool>(node) || is_kind<op::Reduce>(node, {op::Reduce::Kind::Mean}) ||
         is_kind<op::Variadic>(node, {op::Variadic::Kind::Mean});
}

using enum FormulaRow::Kind;
using enum FormulaRow::Round;

// clang-format off
constexpr FormulaRow kFormulas[]{
    {Formula::TanhGelu, "gelu-tanh", &Arithmetic::gelu_tanh, Exact, Allowed, is_gelu},
    {Formula::FlushedOperands, "flush", &Arithmetic::flush, Exact, Allowed, holds_float16},
    {Formula::FlushedResults, "flush", &Arithmetic::flush, Exact, Allowed, holds_float16},
    {Formula::LateBias, "late-bias", nullptr, Exact, First, adds_half_bias, near_ties, Code::LateBias},
    {Formula::StoredNormalised, "narrow-stores", nullptr, Exact, First, stores_by_definition, near_ties},
    {Formula::StoredScaled, "narrow-stores", nullptr, Exact, First, stores_before_bias, near_ties},
    {Formula::SplitSum, "split-sum", nullptr, Noisy, Unseen, multiplies_halves, split_sum, Code::SplitSum},
    {Formula::SplitSum, "split-sum", nullptr, Noisy, Unseen, overlaps_halves, split_by_taps, Code::SplitSum},
    {Formula::ClampedExponent, "clamped-exponent", nullptr, Biased, Unseen, takes_exponentials, clamped_exponent,
     Code::ClampedExponent},
    {Formula::UnshiftedExponent, "unshifted-exponent", nullptr, Biased, Unseen, is_softmax, unshifted_exponent,
     Code::UnshiftedExponent},
    {Formula::PolynomialErf, "polynomial-erf", nullptr, Biased, First, takes_erf, powered_erf, Code::PolynomialErf},
    {Formula::DistributedScale, "distributed-scale", nullptr, Biased, First, has_zero_point, distributed_scale,
     Code::DistributedScale},
    {Formula::RangeEnds, "range-ends", nullptr, Biased, First, quantises_to_integers, by_range_ends, Code::RangeEnds},
    {Formula::FixedPoint, "fixed-point", nullptr, Biased, First, is_requantised, fixed_point, Code::FixedPoint},
    {Formula::Strassen, "strassen", nullptr, Noisy, Never, is_matrix_product, strassen, Code::Strassen},
    {Formula::Winograd4, "winograd", nullptr, Noisy, Never, slides_densely, winograd<kFivePoints>, Code::Winograd},
    {Formula::Winograd6, "winograd", nullptr, Noisy, Never, slides_densely, winograd<kWithHalves>, Code::Winograd},
    {Formula::TransformedImage, "winograd", nullptr, Noisy, First, slides_densely, winograd<kUnknownPoints>,
     Code::Winograd},
    {Formula::WinogradWholePoints, "winograd", nullptr, Noisy, Never, slides_densely, winograd<kWholePoints>,
     Code::Winograd},
    {Formula::NarrowWinograd2, "winograd", nullptr, Noisy, Unseen, slides_narrowly, narrow_winograd<kThreePoints>,
     Code::Winograd},
    {Formula::NarrowWinograd4, "winograd", nullptr, Noisy, Never, slides_with_11_bits, narrow_winograd<kFivePoints>,
     Code::Winograd},
    {Formula::UnroundedAddend, "unrounded-addend", nullptr, Noisy, Second, adds_quantised_convolution,
     unrounded_addend, Code::UnroundedAddend},
    {Formula::Truncating, "truncating", &Arithmetic::truncating, Biased, Allowed, sums, truncating},
    {Formula::ApproximateTanh, "gelu-tanh", &Arithmetic::gelu_tanh, Biased, Allowed, takes_tanh_for_erf,
     approximate_tanh},
    {Formula::NarrowOperations, "f16", &Arithmetic::f16, Biased, Last, operates_in<Format::Float16>, narrow_operations},
    {Formula::NarrowOperations, "bf16", &Arithmetic::bf16, Biased, Last, operates_in<Format::BFloat16>, narrow_operations},
    {Formula::HalfAccumulator, "f16-accumulate", &Arithmetic::f16_accumulate, Biased, Last, sums, half_accumulator},
    {Formula::Float8Accumulator, "fp8-accumulate", &Arithmetic::fp8_accumulate, Biased, Last, multiplies_float8,
     float8_accumulator},
    {Formula::FastMath, "fast-math", &Arithmetic::fast_math, Biased, Allowed, is_elementary, fast_math},
};
// clang-format on

bool is_used(const FormulaRow& row, const Site& site) { return site.arithmetic.has(row.formula) && row.applies(site); }

/// A field that is not a number, or is too large for float32, says nothing.
PerElement joined(const PerElement& first, const PerElement& second, double (*join)(double, double)) {
  if (!second) return first;
  return [=](std::int64_t i) {
    const double size = second(i);
    const double finite = size <= std::numeric_limits<float>::max() ? size : 0;
    return first ? join(first(i), finite) : finite;
  };
}

}  // namespace

Format Site::result_format() const {
  const DType dtype = context.reference.dtype(node().outputs[0]);
  return is_real(dtype) && bits_of(dtype) >= 16 ? arithmetic.format_of_result(dtype) : Format::None;
}

std::span<const FormulaRow> formulas() { return kFormulas; }

Reach reach_of(const Site& site, const Evaluation& evaluation) {
  Reach all{.sparse = true};
  const auto add = [&](const Reach& reach) {
    all = {joined(all.noise, reach.noise, [](double a, double b) { return std::hypot(a, b); }),
           joined(all.bias, reach.bias, [](double a, double b) { return a + b; }),
           std::max(all.peak, reach.peak),
           all.sparse && (reach.sparse || !reach.noise),
           std::max(all.shared, reach.shared),
           std::max(all.lost, reach.lost)};
  };
  for (const FormulaRow& row : kFormulas) {
    if (row.reach != nullptr && is_used(row, site)) add(row.reach(site, evaluation));
  }
  if (is_narrow(site) && evaluation.budget.has_scale() && rounds_a_constant(site)) {
    add({.bias = [result = evaluation.result, unit = roundoff_of(site.result_format())](std::int64_t i) {
      return unit * std::fabs(real_at(result, i));
    }});
  }
  return all;
}

Tensor widened_margin(const Site& site, const Values& inputs, const Tensor& margin) {
  if (site.arithmetic.formulas.none() || !site.node().op.traits().quantize) return margin;
  const Tensor input = inputs[0].tensor().dense();
  const Reach reach = reach_of(site, {inputs, input, {}});
  if (!reach.bias) return margin;
  std::vector<double> sums = margin ? margin.to_reals() : std::vector<double>(input.size());
  for (std::int64_t i = 0; i < input.size(); ++i) sums[i] += reach.bias(i);
  return Tensor::of_reals(DType::Float64, input.shape(), sums);
}

std::vector<std::string> names_of(const Site& site) {
  std::vector<std::string> names;
  for (const Allowance& allowance : kAllowances) {
    if ((allowance.format != Format::None && allowance.format == site.arithmetic.format) ||
        (allowance.flag == &Arithmetic::int8_activations && site.arithmetic.int8_group > 0))
      names.emplace_back(allowance.name);
  }
  for (const FormulaRow& row : kFormulas) {
    if (is_used(row, site) && std::ranges::count(names, row.name) == 0) names.emplace_back(row.name);
  }
  return names;
}

bool has_row_factors(const Node& node) {
  return is_any<op::Softmax, op::LayerNormalization, op::RmsNormalization, op::GroupNormalization>(node);
}

bool has_only_weights_quantised(const Site& site) {
  const Node& node = site.node();
  const auto* gemm = node.op.get_if<op::Gemm>();
  if (!is_any<op::MatMul>(node) && (gemm == nullptr || gemm->transpose_a)) return is_any<op::BlockMatMul>(node);
  return site.context.structure.is_fixed(node.inputs[1]) && is_dequantised(site.context.structure, node.inputs[1]) &&
         !is_dequantised(site.context.structure, node.inputs[0]);
}

bool is_folded(const Site& site) {
  const Graph& graph = site.context.graph;
  const auto is_fixed = [&](ValueId edge) { return site.context.structure.is_fixed(edge); };
  const auto weighs = [&](const Node& node) {
    return is_any<op::BatchNormalization>(node) || (is_product(node) && is_fixed(node.inputs[1]));
  };
  const auto scales = [&](const Node& node) {
    return is_any<op::BatchNormalization>(node) ||
           (is_kind<op::Binary>(node, {Binary::Mul, Binary::Div}) && std::ranges::any_of(node.inputs, is_fixed));
  };
  const Node& node = site.node();
  const auto comes_before = [&](ValueId edge) {
    return site.is_inside(edge) && weighs(*site.context.structure.producer(edge));
  };
  const auto comes_after = [&](NodeId id) {
    return std::ranges::binary_search(site.window, id) && scales(graph.nodes[id]);
  };
  return is_narrow(site) && ((scales(node) && std::ranges::any_of(node.inputs, comes_before)) ||
                             (weighs(node) && std::ranges::any_of(graph.edges[node.outputs[0]].readers, comes_after)));
}

}  // namespace nodediff
