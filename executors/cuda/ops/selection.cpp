#include <algorithm>

#include "engine/ir/ops/vision.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cuda/ops/steps.h"

// Operators that pick elements by their values.

namespace nodediff::cuda {
namespace {

/// The positions along an axis, in the order of their values. Of equal ones the first comes first.
Tensor sorted_positions(Call& call, const Tensor& x, Index axis, bool descending) {
  const Lines lines = lines_of(x.shape(), axis);
  Tensor from;
  Tensor to;
  for (Index run = 1; run == 1 || run < lines.length; run *= 2) {
    if (!to) to = call.temporary(DType::Int64, x.shape());
    call.launch(x.size(), Merge{ref_of(x), ref_of(from), ref_of(to), lines, run, descending});
    std::swap(from, to);
  }
  return from;
}

void top_k(const op::TopK& op, Call& call) {
  const Steps steps(call);
  number_input(call, 0);
  const Tensor x = call.on_device(0);
  const Tensor best = steps.slice(sorted_positions(call, x, op.axis, op.largest), op.axis, 0, call.integer(1));
  call.give(0, steps.apply(op::GatherElements{op.axis}, {x, best}));
  call.give(1, best);
}

void non_zero(const op::NonZero& /*op*/, Call& call) {
  const Steps steps(call);
  const Shape& shape = call.shape(0);
  const Tensor flags = steps.cast(call.on_device(0), DType::Bool).reshaped({call.tensor(0).size()});
  const Index count = steps.reduce(op::Reduce::Kind::Sum, steps.cast(flags, DType::Int64)).to_integers()[0];
  const Tensor found = steps.slice(sorted_positions(call, flags, 0, true), 0, 0, count);
  const auto column = [&](const Shape& values) { return integers(values).reshaped({call.rank(0), 1}); };
  call.give(0, steps.binary(Steps::Kind::Mod, steps.binary(Steps::Kind::Div, found, column(dense_strides(shape))),
                            column(shape)));
}

void non_max_suppression(const op::NonMaxSuppression& op, Call& call) {
  const Steps steps(call);
  require_rank(call, 1, 3, 3);
  const Shape& shape = call.shape(1);
  require(call.shape(0) == Shape{shape[0], shape[2], 4}, "there must be one box for each score of a class");
  const auto is_set = [&](std::size_t input) { return call.has(input) && call.tensor(input).size() > 0; };
  const auto threshold = [&](std::size_t input) { return is_set(input) ? static_cast<float>(call.real(input)) : 0; };
  const Index most = is_set(2) ? call.integer(2) : 0;
  const Tensor order = sorted_positions(call, steps.floats(1), 2, true);
  const Tensor kept = steps.filled(DType::Int64, shape, 0);
  call.launch_blocks(shape[0] * shape[1], std::min(most, shape[2]),
                     Suppress{float_input(call, 0), call.input(1), ref_of(order), ref_of(kept), shape[1], shape[2],
                              most, threshold(3), is_set(4), threshold(4), op.centred});
  const Tensor places = steps.permute(steps.apply(op::NonZero{}, {kept}), {1, 0});
  const Tensor boxes = steps.add(steps.apply(op::GatherND{}, {kept, places}), scalar(DType::Int64, -1));
  call.give(0, steps.concat({steps.slice(places, 1, 0, 2), boxes.reshaped({boxes.size(), 1})}, 1));
}

const Operators kOperators{implement(top_k), implement(non_zero), implement(non_max_suppression)};

}  // namespace
}  // namespace nodediff::cuda
