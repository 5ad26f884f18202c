#include <algorithm>

#include "engine/ir/ops/basic.h"
#include "engine/ir/ops/shape.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cuda/ops/arguments.h"

namespace nodediff::cuda {
namespace {

template <class T>
void view(const T& /*op*/, Call& call) {
  call.pass_on();
}

const Operators kViews{implement(view<op::Identity>), implement(view<op::Reshape>), implement(view<op::Flatten>),
                       implement(view<op::Squeeze>), implement(view<op::Unsqueeze>)};

void constant(const op::Constant& op, Call& call) { call.set(op.value); }

void shape_of(const op::ShapeOf& op, Call& call) {
  call.set(Tensor::of_integers(DType::Int64, call.output_shape(), op.extents(call.shape(0))));
}

void size(const op::Size& /*op*/, Call& call) {
  call.set(Tensor::of_integers(DType::Int64, {}, {call.tensor(0).size()}));
}

/// Fills output 0, seen as `extents`, from a strided source.
void copy_from(Call& call, const Ref& source, const Shape& extents, const Shape& strides) {
  call.launch(Copy{source, call.output(), make_walk(extents, strides, dense_strides(extents))});
}

void permute(Call& call, const Shape& shape, const std::vector<std::int64_t>& order) {
  const Shape dense = dense_strides(shape);
  Shape extents;
  Shape strides;
  for (const std::int64_t axis : order) {
    extents.push_back(shape[axis]);
    strides.push_back(dense[axis]);
  }
  copy_from(call, call.input(0), extents, strides);
}

void constant_of_shape(const op::ConstantOfShape& op, Call& call) {
  copy_from(call, call.constant(op.value), {call.output_size()}, {0});
}

void range(const op::Range& /*op*/, Call& call) {
  call.launch(Range{number_input(call, 0), number_input(call, 2), call.output()});
}

void transpose(const op::Transpose& op, Call& call) { permute(call, call.shape(0), op.resolve(call.rank(0))); }

void depth_to_space(const op::DepthToSpace& op, Call& call) {
  const Shape& x = call.shape(0);
  const Index channels = call.output_shape()[1];
  if (op.channels_first) return permute(call, {x[0], channels, op.block, op.block, x[2], x[3]}, {0, 1, 4, 2, 5, 3});
  permute(call, {x[0], op.block, op.block, channels, x[2], x[3]}, {0, 3, 4, 1, 5, 2});
}

void space_to_depth(const op::SpaceToDepth& op, Call& call) {
  const Shape& x = call.shape(0);
  permute(call, {x[0], x[1], x[2] / op.block, op.block, x[3] / op.block, op.block}, {0, 3, 5, 1, 2, 4});
}

void expand(const op::Expand& /*op*/, Call& call) {
  copy_from(call, call.input(0), call.output_shape(), broadcast_strides(call.shape(0), call.output_shape()));
}

void tile(const op::Tile& /*op*/, Call& call) {
  const Shape dense = dense_strides(call.shape(0));
  Shape extents;
  Shape strides;
  for (std::int64_t axis = 0; axis < call.rank(0); ++axis) {
    extents.insert(extents.end(), {call.output_shape()[axis] / call.shape(0)[axis], call.shape(0)[axis]});
    strides.insert(strides.end(), {0, dense[axis]});
  }
  copy_from(call, call.input(0), extents, strides);
}

void slice(const op::Slice& /*op*/, Call& call) {
  const std::vector<op::SliceAxis> axes = op::Slice::resolve(call);
  Shape strides = dense_strides(call.shape(0));
  Index first = 0;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    first += axes[axis].start * strides[axis];
    strides[axis] *= axes[axis].step;
  }
  copy_from(call, call.input(0) + first, call.output_shape(), strides);
}

void concat(const op::Concat& op, Call& call) {
  const std::int64_t axis = resolve_axis(op.axis, call.rank(0));
  const Shape strides = dense_strides(call.output_shape());
  Ref to = call.output();
  for (std::size_t k = 0; k < call.size(); ++k) {
    const Shape& part = call.shape(k);
    if (call.tensor(k).size() == 0) continue;
    call.launch(call.tensor(k).size(), Copy{call.input(k), to, make_walk(part, dense_strides(part), strides)});
    to = to + part[axis] * strides[axis];
  }
}

void split(const op::Split& op, Call& call) {
  const std::int64_t axis = resolve_axis(op.axis, call.rank(0));
  const Shape strides = dense_strides(call.shape(0));
  Ref from = call.input(0);
  for (std::size_t k = 0; k < call.output_count(); ++k) {
    const Shape& part = call.output_shape(k);
    if (const Ref to = call.output(k)) {
      call.launch(call.output_size(k), Copy{from, to, make_walk(part, strides, dense_strides(part))});
    }
    from = from + part[axis] * strides[axis];
  }
}

void pad(const op::Pad& op, Call& call) {
  if (call.rank(0) > kMostAxes) unsupported("the device kernel pads at most {} axes", kMostAxes);
  const bool has_value = op.mode == op::Pad::Mode::Constant && call.has(2) && call.tensor(2).size() > 0;
  Pad kernel{.mode = op.mode,
             .x = has_value && call.dtype(2) != call.dtype(0) ? float_input(call, 0) : call.input(0),
             .value = has_value ? call.input(2) : Ref{},
             .y = call.output(),
             .rank = static_cast<int>(call.rank(0))};
  const auto pads = op::Pad::resolve(call);
  const Shape strides = dense_strides(call.shape(0));
  for (int axis = 0; axis < kernel.rank; ++axis) {
    const auto [before, after] = pads[axis];
    const Index kept = call.shape(0)[axis] + std::min<Index>(before, 0) + std::min<Index>(after, 0);
    if (before < 0 && kept > 0) kernel.x = kernel.x + -before * strides[axis];
    kernel.axes[axis] = {std::max<Index>(kept, 0), strides[axis], std::max<Index>(before, 0),
                         call.output_shape()[axis]};
  }
  call.launch(kernel);
}

void trilu(const op::Trilu& op, Call& call) {
  const Shape& shape = call.shape(0);
  call.launch(Triangle{call.input(0), call.output(), shape[shape.size() - 2], shape.back(),
                       call.has(1) ? call.integer(1) : 0, op.upper});
}

const Operators kOperators{
    implement(constant), implement(shape_of),  implement(size),           implement(constant_of_shape),
    implement(range),    implement(transpose), implement(depth_to_space), implement(space_to_depth),
    implement(expand),   implement(tile),      implement(slice),          implement(concat),
    implement(split),    implement(pad),       implement(trilu)};

}  // namespace
}  // namespace nodediff::cuda
