#include "engine/reference/approximations.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/ir/ops/elementwise.h"
#include "engine/ir/ops/linear.h"
#include "engine/ir/ops/normalization.h"
#include "engine/ir/ops/quantized.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

using Unary = op::Unary::Kind;
using Binary = op::Binary::Kind;

template <class T>
bool is_kind(const Node& node, typename T::Kind kind) {
  const T* op = node.op.get_if<T>();
  return op != nullptr && op->kind == kind;
}

Tensor tensor_like(const Tensor& like, const std::vector<double>& values) {
  return Tensor::of_reals(like.dtype(), like.shape(), values).declared_as(like.declared());
}

/// Whether a dequantiser makes it, which only casts and nodes that move data may follow.
bool is_dequantised(const Graph& graph, ValueId edge) {
  const NodeId producer = edge == kAbsent ? kAbsent : graph.edges[edge].producer;
  if (producer == kAbsent || graph.nodes[producer].inputs.empty()) return false;
  const OpTraits& traits = graph.nodes[producer].op.traits();
  return traits.dequantize || ((traits.moves || traits.cast) && is_dequantised(graph, graph.nodes[producer].inputs[0]));
}

}  // namespace

bool is_elementary(const Node& node) {
  if (const auto* unary = node.op.get_if<op::Unary>()) {
    return (unary->kind >= Unary::Reciprocal && unary->kind <= Unary::GeluTanh) || unary->kind == Unary::Swish ||
           (unary->kind >= Unary::Elu && unary->kind <= Unary::Celu);
  }
  return is_kind<op::Binary>(node, Binary::Div) || is_kind<op::Binary>(node, Binary::Pow) ||
         node.op.get_if<op::Softmax>() || node.op.get_if<op::LayerNormalization>() ||
         node.op.get_if<op::RmsNormalization>() || node.op.get_if<op::GroupNormalization>();
}

bool is_exact_gelu(const Graph& graph, const Node& node) {
  if (!is_kind<op::Unary>(node, Unary::Erf) || node.outputs[0] == kAbsent) return is_kind<op::Unary>(node, Unary::Gelu);
  return std::ranges::any_of(graph.edges[node.outputs[0]].readers,
                             [&](NodeId reader) { return is_kind<op::Binary>(graph.nodes[reader], Binary::Add); });
}

Tensor with_tanh_for_erf(const Node& node, const Tensor& input, const Tensor& result,
                         std::optional<std::uint64_t> seed) {
  const bool whole = is_kind<op::Unary>(node, Unary::Gelu);
  const std::vector<double> inputs = input.to_reals();
  std::vector<double> values = result.to_reals();
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double x = whole ? inputs[i] : inputs[i] * std::numbers::sqrt2;
    const double change =
        std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)) - std::erf(x / std::numbers::sqrt2);
    const double sign = seed && uniform(*seed, i) < 0.5 ? -1 : 1;
    if (std::isfinite(x)) values[i] += sign * (whole ? x / 2 * change : change);
  }
  return tensor_like(result, values);
}

Tensor flushed(const Tensor& tensor, double factor) {
  const double least = factor * 0x1p-14;
  std::vector<double> values = tensor.to_reals();
  bool changed = false;
  for (double& value : values) {
    if (value == 0 || !(std::fabs(value) < least)) continue;
    value = 0;
    changed = true;
  }
  return changed ? tensor_like(tensor, values) : tensor;
}

bool has_only_weights_quantised(const Scene& scene, const Node& node) {
  const auto* gemm = node.op.get_if<op::Gemm>();
  if (!node.op.get_if<op::MatMul>() && (gemm == nullptr || gemm->transpose_a)) return node.op.get_if<op::BlockMatMul>();
  return scene.structure.is_fixed(node.inputs[1]) && is_dequantised(scene.graph, node.inputs[1]) &&
         !is_dequantised(scene.graph, node.inputs[0]);
}

Tensor in_int8_groups(const Tensor& tensor, std::int64_t group, std::optional<std::uint64_t> seed) {
  std::vector<double> values = tensor.to_reals();
  for (std::int64_t begin = 0; begin < std::ssize(values);) {
    const std::int64_t row = tensor.shape().back();
    const std::int64_t end = begin + std::min(group, row - begin % row);
    double step = 0;
    for (std::int64_t i = begin; i < end; ++i) step = std::max(step, std::fabs(values[i]) / 127);
    for (std::int64_t i = begin; i < end && std::isnormal(step); ++i)
      values[i] = seed ? values[i] + step * (uniform(*seed, i) - 0.5) : step * std::nearbyint(values[i] / step);
    begin = end;
  }
  return tensor_like(tensor, values);
}

bool rounds_once(const Scene& scene, const Node& node) {
  if (const auto* gemm = node.op.get_if<op::Gemm>()) return gemm->alpha == 1 && gemm->beta == 1;
  if (is_kind<op::Binary>(node, Binary::Div)) return !scene.structure.is_fixed(node.inputs[1]);
  const auto* binary = node.op.get_if<op::Binary>();
  return (binary != nullptr && binary->kind <= Binary::Mul) || node.op.get_if<op::MatMul>() ||
         node.op.get_if<op::Conv>() || node.op.get_if<op::ConvTranspose>();
}

}  // namespace nodediff
