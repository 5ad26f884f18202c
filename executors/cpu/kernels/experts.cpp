#include "engine/ir/ops/experts.h"

#include <algorithm>
#include <numeric>

#include "engine/ir/elements.h"
#include "engine/ir/ops/indexing.h"
#include "engine/ir/ops/normalization.h"
#include "engine/ir/ops/operands.h"
#include "engine/ir/ops/quantized.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cpu/kernels/budgets.h"
#include "executors/cpu/kernels/parts.h"
#include "executors/cpu/kernels/quantized.h"

namespace nodediff::cpu {
namespace {

using Experts = op::MixtureOfExperts;
using Indices = std::vector<std::int64_t>;

/// Logits that are closer than this may have the same softmax in float32.
constexpr double kTie = kSigmas * 0x1p-24;

Tensor rows_of(Call& call, const Tensor& matrix, const Indices& rows) {
  return call.apply(op::Gather{}, {matrix, Tensor::of_integers(DType::Int64, {std::ssize(rows)}, rows)});
}

struct Routing {
  /// Each token's experts.
  Indices chosen;
  /// For each token: the schema does not say which experts it gets, since the last place is tied or a logit is NaN.
  std::vector<bool> open;
};

Routing route(const Experts& op, const Tensor& logits) {
  const std::int64_t experts = logits.shape()[1];
  Routing routing;
  std::vector<double> row(experts);
  Indices order(experts);
  for (std::int64_t token = 0; token < logits.shape()[0]; ++token) {
    read_reals(logits, token * experts, row);
    const auto is_nan = [](double logit) { return std::isnan(logit); };
    const bool has_nan = std::ranges::any_of(row, is_nan);
    std::ranges::replace_if(row, is_nan, HUGE_VAL);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::int64_t expert) { return row[expert]; });
    routing.chosen.insert(routing.chosen.end(), order.begin(), order.begin() + op.chosen);
    routing.open.push_back(has_nan ||
                           (op.chosen < experts && row[order[op.chosen - 1]] - row[order[op.chosen]] <= kTie));
  }
  return routing;
}

/// One matrix product of all experts, whose operands have been checked.
class Projector {
 public:
  Projector(const Experts& op, const Experts::Projection& inputs, Call& call, std::int64_t columns, std::int64_t depth)
      : op_(op), inputs_(inputs), call_(call), columns_(columns), depth_(depth) {
    if (!call.has(inputs.weights)) return;
    const std::int64_t experts = call.shape(1)[1];
    const std::int64_t packing = inputs.bits > 0 ? 8 / inputs.bits : 1;
    require(depth % packing == 0, "rows of {} codes do not fill whole bytes", depth);
    // Earlier exports declare the same elements with the last two extents exchanged.
    if (columns % packing != 0 || call.shape(inputs.weights) != Shape{experts, depth, columns / packing})
      op::require_shape(call, inputs.weights, {experts, columns, depth / packing});
    if (call.has(inputs.bias)) op::require_shape(call, inputs.bias, {experts, columns});
    if (inputs.bits == 0) return;
    require(call.has(inputs.scales), "integer weights need scales");
    Shape blocks{experts, columns};
    if (op.block_size > 0) {
      require(depth % op.block_size == 0, "block_size={} does not divide rows of {}", op.block_size, depth);
      blocks.push_back(depth / op.block_size);
    }
    op::require_shape(call, inputs.scales, blocks);
    blocks.back() = (blocks.back() + packing - 1) / packing;
    if (call.has(inputs.zeros)) op::require_shape(call, inputs.zeros, blocks);
  }

  /// No tensor if the node lacks this product.
  Tensor operator()(std::int64_t expert, const Tensor& x) const {
    if (!call_.has(inputs_.weights)) return {};
    const auto own = [&](std::size_t input) {
      return call_.has(input) ? Value(picked(call_.tensor(input), 0, expert)) : Value();
    };
    const auto as_x = [&](const Tensor& any) { return convert(any, DType::Float64).declared_as(x.declared()); };
    const Tensor weights = own(inputs_.weights).tensor();
    if (inputs_.bits == 0)
      return call_.apply(op::Gemm{.transpose_b = true}, {x, weights.reshaped({columns_, depth_}), own(inputs_.bias)});
    const std::int64_t block = op_.block_size > 0 ? op_.block_size : depth_;
    Value zeros = own(inputs_.zeros);
    if (zeros && op_.block_size == 0) zeros = as_x(unpacked(zeros.tensor(), 1, columns_, inputs_.bits));
    return call_.apply(
        op::BlockMatMul{depth_, columns_, inputs_.bits, block, op_.int8_activations ? DType::Int8 : DType::Undefined},
        {x, weights.reshaped({columns_, depth_ / block, block * inputs_.bits / 8}), as_x(own(inputs_.scales).tensor()),
         zeros, Value(), own(inputs_.bias)});
  }

 private:
  const Experts& op_;
  const Experts::Projection& inputs_;
  Call& call_;
  std::int64_t columns_;
  std::int64_t depth_;
};

Tensor swiglu(const Experts& op, Call& call, const Tensor& gate, const Tensor& up) {
  const Parts parts(call);
  const auto clipped = [&](const Tensor& x, double low) {
    return call.apply(op::Clip{}, {x, scalar_like(x, low), scalar_like(x, op.limit)});
  };
  const op::Unary swish{op::Unary::Kind::Swish, op.alpha};
  const Tensor opened =
      op.limits_result ? clipped(call.apply(swish, {gate}), -HUGE_VAL) : call.apply(swish, {clipped(gate, -HUGE_VAL)});
  return parts.multiply(opened, parts.add(clipped(up, -op.limit), op.beta != 0 ? scalar_like(up, op.beta) : Tensor()));
}

Tensor activated(const Experts& op, Call& call, Tensor gate, Tensor up) {
  using enum Experts::Activation;
  using Kind = op::Unary::Kind;
  const Parts parts(call);
  if (op.fusion != Experts::Fusion::None) {
    const std::int64_t axis = op.fusion == Experts::Fusion::Interleaved ? 2 : 1;
    Shape shape{gate.shape()[0], gate.shape()[1] / 2};
    shape.insert(shape.begin() + axis, 2);
    up = picked(gate.reshaped(shape), axis, 1);
    gate = picked(gate.reshaped(shape), axis, 0);
  }
  if (op.activation == SwiGlu) return swiglu(op, call, gate, up);
  if (op.activation == Relu || op.activation == SquaredRelu) gate = parts.map(Kind::Relu, gate);
  if (op.activation == SquaredRelu) gate = parts.multiply(gate, gate);
  if (op.activation == Gelu || op.activation == GeGlu) gate = parts.map(Kind::GeluTanh, gate);
  if (op.activation == Silu) gate = call.apply(op::Unary{Kind::Swish, 1}, {gate});
  return up ? parts.multiply(gate, up) : gate;
}

/// As [tokens, chosen, 1].
Tensor weights_of(const Experts& op, Call& call, const Indices& chosen) {
  const Parts parts(call);
  const std::int64_t tokens = call.shape(1)[0];
  const Tensor all =
      call.has(op.mixing_weights) ? call.tensor(op.mixing_weights) : call.apply(op::Softmax{}, {call.value(1)});
  Tensor weights =
      call.apply(op::GatherElements{1}, {all, Tensor::of_integers(DType::Int64, {tokens, op.chosen}, chosen)});
  if (op.normalises) weights = parts.divide(weights, parts.sum(weights, {1}).reshaped({tokens, 1}));
  return weights.reshaped({tokens, op.chosen, 1});
}

void mixture_of_experts(const Experts& op, Call& call) {
  op::require_real(call, 0);
  require_same_type(call, 0, 2);
  require_rank(call, 0, 2, 3);
  require_rank(call, 1, 2, 2);
  for (const std::size_t weights : {op.gate.weights, op.down.weights}) require_rank(call, weights, 3, 3);
  const std::int64_t tokens = extent_of(call.shape(0), 0, call.rank(0) - 1);
  const std::int64_t hidden = call.shape(0).back();
  const std::int64_t experts = call.shape(1)[1];
  op::require_shape(call, 1, {tokens, experts});
  if (call.has(op.mixing_weights)) op::require_shape(call, op.mixing_weights, {tokens, experts});
  require(op.chosen >= 1 && op.chosen <= experts, "k={} does not fit {} experts", op.chosen, experts);
  require(hidden > 0 && call.tensor(op.down.weights).size() > 0, "the experts are empty");
  const std::int64_t inner =
      call.tensor(op.down.weights).size() / experts * (op.down.bits > 0 ? 8 / op.down.bits : 1) / hidden;
  const Projector gate(op, op.gate, call, op.fusion == Experts::Fusion::None ? inner : 2 * inner, hidden);
  const Projector up(op, op.up, call, inner, hidden);
  const Projector down(op, op.down, call, hidden, inner);
  if (tokens == 0) return call.set(0, call.value(0));

  const Routing routing = route(op, call.tensor(1));
  const Indices& chosen = routing.chosen;
  std::vector<Tensor> results;
  // For each choice, its row among the results.
  Indices rows(chosen.size());
  for (std::int64_t expert = 0, row = 0; expert < experts; ++expert) {
    Indices served;
    for (std::int64_t i = 0; i < std::ssize(chosen); ++i) {
      if (chosen[i] != expert) continue;
      served.push_back(i / op.chosen);
      rows[i] = row++;
    }
    if (served.empty()) continue;
    const Tensor x = rows_of(call, call.tensor(0).reshaped({tokens, hidden}), served);
    const Tensor gated = gate(expert, x);
    results.push_back(down(expert, activated(op, call, gated, up(expert, x))));
  }
  const Parts parts(call);
  const Tensor each = rows_of(call, concatenated(results, 0), rows).reshaped({tokens, op.chosen, hidden});
  call.set(0, parts.sum(parts.multiply(each, weights_of(op, call, chosen)), {1}).reshaped(call.shape(0)));
  // Its budget comes from its shadows.
  call.declare(0, call.type(0));
  if (call.rounding().shadow) leave_open_where(call, 0, [&](std::int64_t i) { return routing.open[i / hidden]; });
}

const Kernels kKernels{kernel(mixture_of_experts, true)};

}  // namespace
}  // namespace nodediff::cpu
