#include "engine/ir/ops/movement.h"

#include <cstring>

#include "engine/ir/shapes.h"
#include "executors/cpu/call.h"
#include "executors/cpu/kernels/strided.h"

namespace nodediff::cpu {
namespace {

/// Fills the output with input 0, seen under `shape` and with its axes in this order.
void permute(Call& call, const Shape& shape, const std::vector<std::int64_t>& order) {
  const Shape source = dense_strides(shape);
  Shape extents;
  Shape strides;
  for (const std::int64_t axis : order) {
    extents.push_back(shape[axis]);
    strides.push_back(source[axis]);
  }
  Strided(call.tensor(0), extents, strides).copy_to(call.output());
}

void transpose(const op::Transpose& op, Call& call) { permute(call, call.shape(0), op.resolve(call.rank(0))); }

void depth_to_space(const op::DepthToSpace& op, Call& call) {
  const Shape& x = call.shape(0);
  const std::int64_t channels = call.output_shape()[1];
  if (op.channels_first) return permute(call, {x[0], channels, op.block, op.block, x[2], x[3]}, {0, 1, 4, 2, 5, 3});
  permute(call, {x[0], op.block, op.block, channels, x[2], x[3]}, {0, 3, 4, 1, 5, 2});
}

void space_to_depth(const op::SpaceToDepth& op, Call& call) {
  const Shape& y = call.output_shape();
  permute(call, {y[0], call.shape(0)[1], y[2], op.block, y[3], op.block}, {0, 3, 5, 1, 2, 4});
}

/// The part of `whole` that has this shape and starts at `first` on one axis.
Strided part_of(const Tensor& whole, const Shape& shape, std::int64_t axis, std::int64_t first) {
  const Shape strides = dense_strides(whole.shape());
  return {whole, shape, strides, first * strides[axis]};
}

void concat(const op::Concat& op, Call& call) {
  const Tensor& y = call.output();
  const std::int64_t axis = resolve_axis(op.axis, y.rank());
  std::int64_t first = 0;
  for (std::size_t input = 0; input < call.size(); first += call.shape(input++)[axis])
    part_of(y, call.shape(input), axis, first).copy_from(call.tensor(input));
}

void split(const op::Split& op, Call& call) {
  const std::int64_t axis = resolve_axis(op.axis, call.rank(0));
  std::int64_t first = 0;
  for (std::size_t output = 0; output < call.output_count(); first += call.output_shape(output++)[axis])
    part_of(call.tensor(0), call.output_shape(output), axis, first).copy_to(call.output(output));
}

void slice(const op::Slice& /*op*/, Call& call) {
  const Tensor& x = call.tensor(0);
  const auto axes = op::Slice::resolve(call);
  Shape strides = dense_strides(x.shape());
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    offset += axes[axis].start * strides[axis];
    strides[axis] *= axes[axis].step;
  }
  const Tensor y(x.dtype(), call.output_shape());
  Strided(x, y.shape(), strides, offset).copy_to(y);
  call.set(0, y.declared_as(x.declared()));
}

void expand(const op::Expand& /*op*/, Call& call) {
  Strided::broadcast(call.tensor(0), call.output_shape()).copy_to(call.output());
}

void tile(const op::Tile& /*op*/, Call& call) {
  const Shape repeats = call.list(1);
  const Shape source = dense_strides(call.shape(0));
  Shape shape;
  Shape strides;
  for (std::size_t axis = 0; axis < repeats.size(); ++axis) {
    shape.insert(shape.end(), {repeats[axis], call.shape(0)[axis]});
    strides.insert(strides.end(), {0, source[axis]});
  }
  Strided(call.tensor(0), shape, strides).copy_to(call.output());
}

using Pads = std::vector<std::pair<std::int64_t, std::int64_t>>;

/// `value` is one element, stored as the output is.
void pad_with(Call& call, const Pads& pads, const Tensor& value) {
  const Tensor& x = call.tensor(0);
  const Tensor& y = call.output();
  Strided::broadcast(value, y.shape()).copy_to(y);
  const Shape from_strides = dense_strides(x.shape());
  const Shape to_strides = dense_strides(y.shape());
  Shape kept = x.shape();
  std::int64_t from = 0;
  std::int64_t to = 0;
  for (std::size_t axis = 0; axis < pads.size(); ++axis) {
    const auto [before, after] = pads[axis];
    kept[axis] += std::min<std::int64_t>(before, 0) + std::min<std::int64_t>(after, 0);
    if (kept[axis] <= 0) return;
    from += std::max<std::int64_t>(-before, 0) * from_strides[axis];
    to += std::max<std::int64_t>(before, 0) * to_strides[axis];
  }
  if (kept == x.shape()) return Strided(y, kept, to_strides, to).copy_from(x);
  const Tensor cropped(x.dtype(), kept);
  Strided(x, kept, from_strides, from).copy_to(cropped);
  Strided(y, kept, to_strides, to).copy_from(cropped);
}

/// The element of [0, extent) that stands at a position which may lie outside it.
std::int64_t padded_position(op::Pad::Mode mode, std::int64_t position, std::int64_t extent) {
  if (mode == op::Pad::Mode::Edge || extent == 1) return std::clamp<std::int64_t>(position, 0, extent - 1);
  const std::int64_t period = mode == op::Pad::Mode::Wrap ? extent : 2 * (extent - 1);
  const std::int64_t phase = (position % period + period) % period;
  return phase < extent ? phase : period - phase;
}

void pad(const op::Pad& op, Call& call) {
  const Pads pads = op::Pad::resolve(call);
  Tensor y = call.tensor(0);
  if (op.mode == op::Pad::Mode::Constant || element_count(call.output_shape()) == 0) {
    const bool given = op.mode == op::Pad::Mode::Constant && call.has(2) && call.tensor(2).size() == 1;
    return pad_with(call, pads, given ? convert(call.tensor(2), y.dtype()).reshaped({}) : Tensor::zeros(y.dtype(), {}));
  }
  for (std::int64_t axis = y.rank(); axis-- > 0;) {
    const auto [before, after] = pads[axis];
    if (before == 0 && after == 0) continue;
    const std::int64_t first = std::max<std::int64_t>(-before, 0);
    const std::int64_t kept = y.shape()[axis] - first + std::min<std::int64_t>(after, 0);
    const Tensor positions(DType::Int64, {call.output_shape()[axis]});
    std::int64_t position = -std::max<std::int64_t>(before, 0);
    for (std::int64_t& source : positions.span<std::int64_t>())
      source = first + padded_position(op.mode, position++, kept);
    y = take(y, axis, positions.span<const std::int64_t>());
  }
  call.set(0, y);
}

void center_crop_pad(const op::CenterCropPad& /*op*/, Call& call) {
  Pads pads;
  for (std::int64_t axis = 0; axis < call.rank(0); ++axis) {
    const std::int64_t total = call.output_shape()[axis] - call.shape(0)[axis];
    pads.emplace_back(total / 2, total - total / 2);
  }
  pad_with(call, pads, Tensor::zeros(call.tensor(0).dtype(), {}));
}

void trilu(const op::Trilu& op, Call& call) {
  const Tensor& x = call.tensor(0);
  const Tensor y = Tensor::zeros(x.dtype(), x.shape()).declared_as(x.declared());
  const std::int64_t rows = x.shape()[x.rank() - 2];
  const std::int64_t columns = x.shape().back();
  const std::int64_t diagonal = std::clamp(call.has(1) ? call.integer(1) : 0, -rows, columns);
  const std::size_t width = width_of(x.dtype());
  for (std::int64_t row = 0; row * columns < x.size() && x.size() > 0; ++row) {
    const std::int64_t edge = std::clamp<std::int64_t>(row % rows + diagonal + (op.upper ? 0 : 1), 0, columns);
    const std::size_t first = (row * columns + (op.upper ? edge : 0)) * width;
    std::memcpy(y.bytes() + first, x.bytes() + first, (op.upper ? columns - edge : edge) * width);
  }
  call.set(0, y);
}

void reverse_sequence(const op::ReverseSequence& op, Call& call) {
  const Tensor& x = call.tensor(0);
  const Tensor& y = call.output();
  if (y.size() == 0) return;
  const Shape lengths = call.list(1);
  const Shape strides = op.time_axis == 0 ? Shape{x.shape()[1], 1} : Shape{1, x.shape()[1]};
  std::vector<std::int64_t> sources(x.shape()[0] * x.shape()[1]);
  for (std::int64_t item = 0; item < std::ssize(lengths); ++item) {
    for (std::int64_t time = 0; time < x.shape()[op.time_axis]; ++time) {
      const std::int64_t source = time < lengths[item] ? lengths[item] - 1 - time : time;
      sources[time * strides[0] + item * strides[1]] = source * strides[0] + item * strides[1];
    }
  }
  copy_blocks(x.bytes(), sources, x.byte_size() / sources.size(), y.bytes());
}

const Kernels kKernels{kernel(transpose), kernel(depth_to_space),  kernel(space_to_depth), kernel(concat),
                       kernel(split),     kernel(slice, true),     kernel(expand),         kernel(tile),
                       kernel(pad),       kernel(center_crop_pad), kernel(trilu),          kernel(reverse_sequence)};

}  // namespace
}  // namespace nodediff::cpu
