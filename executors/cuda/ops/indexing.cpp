#include "engine/ir/ops/sampling.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cuda/ops/arguments.h"

namespace nodediff::cuda {
namespace {

/// Input 1. Into empty data, every index is out of range.
Indices indices_of(Call& call) {
  if (call.tensor(0).size() == 0) fail("an index is out of range for {}", describe(call.value(0)));
  return call.indices(1);
}

/// From the position of an index to the start of its line of the data.
Walk walk_to_lines(const Call& call, std::int64_t axis) {
  Shape strides = dense_strides(call.shape(0));
  strides[resolve_axis(axis, call.rank(0))] = 0;
  return make_walk(call.shape(1), strides);
}

Tuples tuples_of(Call& call, std::int64_t batch_dims) {
  const Index length = call.shape(1).back();
  if (length > kMostAxes) unsupported("device kernels index at most {} axes", kMostAxes);
  Tuples tuples{indices_of(call), extent_of(call.shape(0), batch_dims + length, call.rank(0)),
                static_cast<int>(length)};
  for (Index k = 0; k < length; ++k) tuples.extents[k] = call.shape(0)[batch_dims + k];
  return tuples;
}

void gather(const op::Gather& op, Call& call) {
  call.launch(
      Gather{call.input(0), indices_of(call), call.output(), lines_of(call.shape(0), op.axis), call.tensor(1).size()});
}

void gather_elements(const op::GatherElements& op, Call& call) {
  call.launch(GatherElements{call.input(0), indices_of(call), call.output(), lines_of(call.shape(0), op.axis),
                             walk_to_lines(call, op.axis)});
}

void gather_nd(const op::GatherND& op, Call& call) {
  call.launch(GatherSlices{call.input(0), tuples_of(call, op.batch_dims), call.output(),
                           extent_of(call.shape(1), op.batch_dims, call.rank(1) - 1)});
}

/// Starts the output as a copy of the data.
Updates updates_of(op::ScatterReduction reduction, Call& call) {
  const bool rounds = reduction == op::ScatterReduction::Add || reduction == op::ScatterReduction::Mul;
  if (rounds && (is_half(call.dtype(0)) || call.dtype(0) == DType::Bool)) {
    unsupported("there is no device kernel that accumulates {} updates", name_of(call.dtype(0)));
  }
  const Ref values = reduction == op::ScatterReduction::None ? call.input(2) : number_input(call, 2);
  call.backend().copy(call.output().data, call.input(0).data, call.tensor(0).byte_size());
  return {reduction, values, call.output()};
}

void scatter_elements(const op::ScatterElements& op, Call& call) {
  const Lines from = lines_of(call.shape(1), op.axis);
  call.launch(from.length == 0 ? 0 : call.tensor(1).size() / from.length,
              ScatterElements{updates_of(op.reduction, call), indices_of(call), from, lines_of(call.shape(0), op.axis),
                              walk_to_lines(call, op.axis)});
}

void scatter_nd(const op::ScatterND& op, Call& call) {
  const Tuples tuples = tuples_of(call, 0);
  call.launch(tuples.slice,
              ScatterSlices{updates_of(op.reduction, call), tuples, extent_of(call.shape(1), 0, call.rank(1) - 1)});
}

Resample::Kind kind_of(const op::Resize& op, const op::Resize::Axis& axis) {
  using enum op::Resize::Nearest;
  if (op.mode == op::Interpolation::Linear) return Resample::Kind::Linear;
  if (op.mode == op::Interpolation::Cubic) return Resample::Kind::Cubic;
  if (op.nearest == RoundPreferFloor) return Resample::Kind::HalfDown;
  if (op.nearest == RoundPreferCeil) return Resample::Kind::HalfUp;
  const bool up = op.nearest == Ceil || (op.nearest == TowardsScale && axis.numerator < axis.denominator);
  return up ? Resample::Kind::Ceil : Resample::Kind::Floor;
}

void place_samples(op::Resize::Coordinates coordinates, const op::Resize::Axis& axis, Resample& kernel) {
  using enum op::Resize::Coordinates;
  const auto input = static_cast<double>(axis.input);
  const auto output = static_cast<double>(axis.output);
  kernel.slope = axis.denominator;
  kernel.divisor = axis.numerator;
  if (axis.output == 1 && (coordinates == AlignCorners || coordinates == PytorchHalfPixel)) return;
  if (coordinates == AlignCorners) {
    kernel.slope = (input - 1) * axis.denominator;
    kernel.divisor = input * axis.numerator - axis.denominator;
  } else if (coordinates == HalfPixelForNearest) {
    kernel.offset = axis.denominator / 2;
  } else if (coordinates != Asymmetric) {
    kernel.offset = (axis.denominator - axis.numerator) / 2;
    if (coordinates == HalfPixelSymmetric) kernel.offset += (input * axis.numerator - output * axis.denominator) / 2;
  }
}

void resize(const op::Resize& op, Call& call) {
  if (op.antialias || op.coordinates == op::Resize::Coordinates::CropAndResize) {
    unsupported("there is no device kernel for antialiasing or tf_crop_and_resize");
  }
  const bool moves = op.mode == op::Interpolation::Nearest;
  const std::vector<op::Resize::Axis> axes = op.resolve(call);
  std::vector<std::int64_t> changed;
  for (std::int64_t k = 0; k < call.rank(0); ++k) {
    if (axes[k].numerator != axes[k].denominator) changed.push_back(k);
  }
  if (changed.empty()) return call.pass_on();
  Ref from = moves ? call.input(0) : float_input(call, 0);
  Shape shape = call.shape(0);
  for (const std::int64_t k : changed) {
    const Lines lines = lines_of(shape, k);
    shape[k] = axes[k].output;
    const Ref to = k == changed.back() ? call.output() : call.scratch(moves ? from.dtype : DType::Float32, shape);
    Resample kernel{.kind = kind_of(op, axes[k]),
                    .x = from,
                    .y = to,
                    .input = lines,
                    .output = shape[k],
                    .coefficient = static_cast<float>(op.cubic_coefficient),
                    .exclude_outside = op.exclude_outside};
    place_samples(op.coordinates, axes[k], kernel);
    call.launch(element_count(shape), kernel);
    from = to;
  }
}

void grid_sample(const op::GridSample& op, Call& call) {
  const Index rank = call.rank(0) - 2;
  if (rank > SampleGrid::kMostRank) unsupported("the device kernel samples at most {} axes", SampleGrid::kMostRank);
  SampleGrid kernel{.padding = op.padding,
                    .align_corners = op.align_corners,
                    .taps = op.mode == op::Interpolation::Nearest  ? 1
                            : op.mode == op::Interpolation::Linear ? 2
                                                                   : 4,
                    .x = float_input(call, 0),
                    .grid = float_input(call, 1),
                    .y = call.output(),
                    .channels = call.shape(0)[1],
                    .points = extent_of(call.shape(1), 1, rank + 1),
                    .rank = static_cast<int>(rank)};
  for (Index axis = 0; axis < rank; ++axis) kernel.extents[axis] = call.shape(0)[rank + 1 - axis];
  call.launch(kernel);
}

const Operators kOperators{implement(grid_sample), implement(gather),           implement(gather_elements),
                           implement(gather_nd),   implement(scatter_elements), implement(scatter_nd),
                           implement(resize)};

}  // namespace
}  // namespace nodediff::cuda
