#include "engine/ir/ops/normalization.h"
#include "engine/ir/ops/pooling.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cuda/ops/arguments.h"

namespace nodediff::cuda {
namespace {

using Kind = op::Reduce::Kind;

void reduce_axes(Call& call, Kind kind, const std::vector<std::int64_t>& axes) {
  const bool needs_reals = kind == Kind::L2 || kind == Kind::LogSum || kind == Kind::LogSumExp;
  const Shape strides = dense_strides(call.shape(0));
  Shape kept = call.shape(0);
  Shape reduced(kept.size(), 1);
  for (const std::int64_t axis : axes) std::swap(kept[axis], reduced[axis]);
  const Index count = element_count(reduced);
  call.launch_blocks(call.output_size(), count,
                     Reduce{kind, needs_reals ? float_input(call, 0) : number_input(call, 0), call.output(),
                            make_walk(kept, strides), make_walk(reduced, strides), count});
}

void reduce(const op::Reduce& op, Call& call) { reduce_axes(call, op.kind, op.resolve(call)); }

void arg_extreme(const op::ArgExtreme& op, Call& call) {
  const Lines lines = lines_of(call.shape(0), op.axis);
  require(lines.length > 0, "an empty axis has no extreme");
  call.launch_blocks(call.output_size(), lines.length,
                     ArgExtreme{number_input(call, 0), call.output(), lines, op.largest, op.last});
}

void cumulative(const op::Cumulative& op, Call& call) {
  const Lines lines = lines_of(call.shape(0), call.integer(1));
  call.launch(call.output_size() / lines.length,
              Scan{number_input(call, 0), call.output(), lines, op.multiplies, op.exclusive, op.reverse});
}

void global_pool(const op::GlobalPool& op, Call& call) {
  using enum op::GlobalPool::Kind;
  if (op.kind == Lp && op.p != 1 && op.p != 2) unsupported("there is no device kernel for p = {}", op.p);
  const Kind kind = op.kind == Average ? Kind::Mean : op.kind == Max ? Kind::Max : op.p == 1 ? Kind::L1 : Kind::L2;
  reduce_axes(call, kind, spatial_axes(call.rank(0)));
}

void max_pool(const op::MaxPool& op, Call& call) {
  const Ref x = width_of(call.dtype(0)) == 1 ? number_input(call, 0) : float_input(call, 0);
  call.launch(Pool{Pool::Kind::Max, x, call.output(), call.output(1), op.column_major,
                   volume_of(op.sliding.resolve(call.shape(0)))});
}

void average_pool(const op::AveragePool& op, Call& call) {
  call.launch(Pool{.kind = op.count_padding ? Pool::Kind::AverageWithPadding : Pool::Kind::Average,
                   .x = float_input(call, 0),
                   .y = call.output(),
                   .volume = volume_of(op.sliding.resolve(call.shape(0)))});
}

void softmax(const op::Softmax& op, Call& call) {
  const Lines lines = lines_of(call.shape(0), op.axis, op.flatten);
  call.launch_blocks(call.output_size() / lines.length, lines.length,
                     Softmax{float_input(call, 0), call.output(), lines, op.log});
}

void normalize(Call& call, const Walk& walk, Index length, double epsilon, const Ref& means, const Ref& inverses,
               bool centres) {
  if (length == 0) unsupported("there is no device kernel for the statistics of an empty axis");
  for (const Ref& statistic : {means, inverses}) {
    if (statistic && !statistic.is_float())
      unsupported("there is no device kernel for {} statistics", name_of(statistic.dtype));
  }
  call.launch_blocks(call.output_size() / length, length,
                     Normalize{float_input(call, 0), float_input(call, 1), float_input(call, 2), call.output(), means,
                               inverses, walk, length, static_cast<float>(epsilon), centres});
}

void layer_norm(const op::LayerNormalization& op, Call& call) {
  normalize(call, broadcast_walk(call, 1, 2), lines_of(call.shape(0), op.axis, true).length, op.epsilon, call.output(1),
            call.output(2), true);
}

void rms_norm(const op::RmsNormalization& op, Call& call) {
  normalize(call, broadcast_walk(call, 1, 2), lines_of(call.shape(0), op.axis, true).length, op.epsilon, {},
            call.output(1), false);
}

void group_norm(const op::GroupNormalization& op, Call& call) {
  const Lines channels = lines_of(call.shape(0), 1);
  const Index groups = op.groups == 0 ? channels.length : op.groups;
  const Index members = channels.length / groups;
  const Shape strides = op.per_group ? Shape{0, 1, 0, 0} : Shape{0, members, 1, 0};
  normalize(call, make_walk({call.shape(0)[0], groups, members, channels.stride}, strides, strides),
            members * channels.stride, op.epsilon, {}, {}, true);
}

void batch_norm(const op::BatchNormalization& op, Call& call) {
  if (op.training) unsupported("there is no device kernel for BatchNormalization in training");
  call.launch(BatchNorm{float_input(call, 0), float_input(call, 1), float_input(call, 2), float_input(call, 3),
                        float_input(call, 4), call.output(), call.rank(0) > 1 ? lines_of(call.shape(0), 1) : Lines{},
                        static_cast<float>(op.epsilon)});
}

void lp_norm(const op::LpNormalization& op, Call& call) {
  const Lines lines = lines_of(call.shape(0), op.axis);
  call.launch_blocks(call.output_size() / lines.length, lines.length,
                     UnitNorm{float_input(call, 0), call.output(), lines, op.p == 2});
}

void lrn(const op::Lrn& op, Call& call) {
  call.launch(LocalResponse{float_input(call, 0), call.output(), lines_of(call.shape(0), 1), op.size,
                            static_cast<float>(op.alpha), static_cast<float>(op.beta), static_cast<float>(op.bias)});
}

const Operators kOperators{implement(reduce),   implement(arg_extreme),  implement(cumulative), implement(global_pool),
                           implement(max_pool), implement(average_pool), implement(softmax),    implement(layer_norm),
                           implement(rms_norm), implement(group_norm),   implement(batch_norm), implement(lp_norm),
                           implement(lrn)};

}  // namespace
}  // namespace nodediff::cuda
