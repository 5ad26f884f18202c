#include "engine/ir/ops/gated.h"

#include "engine/ir/elements.h"
#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cpu/kernels/parts.h"

namespace nodediff::cpu {
namespace {

void gated(const op::Gated& op, Call& call) {
  require(call.shape(0) == call.shape(1), "the gate {} and the value {} differ in shape", to_string(call.shape(0)),
          to_string(call.shape(1)));
  call.set(0, Parts(call).multiply(call.apply(op.gate, {call.value(0)}), call.tensor(1)));
}

void grouped_matmul(const op::GroupedMatMul& op, Call& call) {
  op::require_real(call, 0);
  op::require_integer(call, 2);
  require_same_type(call, 0, 2);
  require_rank(call, 0, 2, 2);
  require_rank(call, 1, 3, 3);
  require_rank(call, 2, 2, 2);
  // As [groups, columns, depth].
  const Tensor weights = op.transpose_weights ? call.tensor(1) : transposed(call.tensor(1), {0, 2, 1});
  const std::int64_t groups = weights.shape()[0];
  const std::int64_t columns = weights.shape()[1];
  const std::int64_t depth = weights.shape()[2];
  const std::int64_t choices = call.shape(2)[1];
  require(call.shape(0) == Shape{call.shape(2)[0], depth}, "input {} does not fit weights {} and indices {}",
          to_string(call.shape(0)), to_string(call.shape(1)), to_string(call.shape(2)));
  require(!call.has(3) || call.shape(3) == Shape{groups, columns}, "the bias must have shape [{},{}]", groups, columns);
  const std::vector<std::int64_t> chosen = call.list(2);
  for (const std::int64_t group : chosen)
    require(group >= 0 && group < groups, "index {} is out of range for an extent of {}", group, groups);
  const Tensor x = convert(call.tensor(0), DType::Float64);
  const Tensor bias = Parts(call).input(3);
  call.declare(0, {call.dtype(0), {call.shape(0)[0], choices, columns}});
  call.sums(0, depth, [=](std::int64_t index, Sum& sum) {
    const std::int64_t column = chosen[index / columns] * columns + index % columns;
    const auto row = x.span<const double>().subspan(index / columns / choices * depth, depth);
    sum.terms.resize(depth);
    read_reals(weights, column * depth, sum.terms);
    for (std::int64_t k = 0; k < depth; ++k) sum.terms[k] *= row[k];
    if (bias) sum.bias = real_at(bias, column);
  });
}

const Kernels kKernels{kernel(gated), kernel(grouped_matmul, true)};

}  // namespace
}  // namespace nodediff::cpu
