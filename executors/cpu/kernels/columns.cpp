#include <cmath>

#include "engine/ir/elements.h"
#include "engine/ir/ops/vision.h"
#include "engine/ir/shapes.h"
#include "engine/support/parallel.h"
#include "executors/cpu/kernels/interpolation.h"
#include "executors/cpu/kernels/parts.h"

// Operators that go between an image and the columns of its blocks.

namespace nodediff::cpu {
namespace {

using Axes = std::vector<op::SlidingAxis>;

/// Where a tap of a block lies in the image, both counted in row-major order. It may lie in the padding.
Shape position_of(const Axes& axes, std::int64_t block, std::int64_t tap) {
  Shape position(axes.size());
  for (std::size_t i = axes.size(); i-- > 0;) {
    const op::SlidingAxis& axis = axes[i];
    position[i] = block % axis.output * axis.stride + tap % axis.kernel * axis.dilation - axis.pad_begin;
    block /= axis.output;
    tap /= axis.kernel;
  }
  return position;
}

void col2im(const op::Col2Im& op, Call& call) {
  const Axes axes = op.resolve(call);
  const std::int64_t taps = element_count(call.list(2));
  const std::int64_t blocks = call.shape(0)[2];
  const std::int64_t plane = element_count(call.list(1));
  const auto x = call.reals(0);
  const std::span<double> y = call.real_output();
  const std::span<double> scales = call.scales();
  const double growth = std::fmax(1, std::sqrt(static_cast<double>(taps)) / 3);
  for (std::int64_t i = 0; !x.empty() && i < taps * blocks; ++i) {
    const Shape position = position_of(axes, i % blocks, i / blocks);
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < axes.size() && offset >= 0; ++axis)
      offset =
          position[axis] >= 0 && position[axis] < axes[axis].input ? offset * axes[axis].input + position[axis] : -1;
    for (std::int64_t image = 0; offset >= 0 && image * plane < std::ssize(y); ++image) {
      y[image * plane + offset] += x[image * taps * blocks + i];
      scales[image * plane + offset] += growth * std::fabs(x[image * taps * blocks + i]);
    }
  }
}

/// The samples that a DeformConv multiplies by its weights, as [N, C, taps, blocks]. Inputs: X, offsets, optional mask.
struct DeformedColumns {
  static constexpr std::string_view kName = "DeformedColumns";
  Axes axes;
  std::int64_t groups = 1;
  std::int64_t taps = 1;
  std::int64_t blocks = 1;
};

/// The pixels around a position that lie in the image. The offset along each axis is `stride` after the last.
std::vector<Tap> surrounding(const Axes& axes, const Shape& position, const double* offsets, std::int64_t stride) {
  std::vector<Tap> taps{{}};
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const double at = static_cast<double>(position[axis]) + offsets[axis * stride];
    std::vector<Tap> product;
    for (const Tap& tap : taps) {
      for (const double pixel : {std::floor(at), std::floor(at) + 1}) {
        if (pixel >= 0 && pixel < static_cast<double>(axes[axis].input))
          product.push_back({tap.index * axes[axis].input + static_cast<std::int64_t>(pixel),
                             tap.weight * linear_weight(at - pixel)});
      }
    }
    taps = std::move(product);
  }
  return taps;
}

void deformed_columns(const DeformedColumns& op, Call& call) {
  const Shape& shape = call.shape(0);
  call.declare(0, {call.dtype(0), {shape[0], shape[1], op.taps, op.blocks}});
  const std::int64_t plane = extent_of(shape, 2, call.rank(0));
  const std::int64_t channels = shape[1] / op.groups;
  const auto x = call.reals(0);
  const auto offsets = call.reals(1);
  const auto mask = call.has(2) ? call.reals(2) : std::span<const double>();
  const std::span<double> y = call.real_output();
  const std::span<double> scales = call.scales();
  double extents = 0;
  for (const op::SlidingAxis& axis : op.axes) extents += static_cast<double>(axis.input) + 4;
  parallel_for(y.empty() ? 0 : std::ssize(y) / channels, 256, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t point = begin; point < end; ++point) {
      const std::int64_t block = point % op.blocks;
      const std::int64_t tap = point / op.blocks % op.taps;
      const std::int64_t group = point / op.blocks / op.taps;
      const std::vector<Tap> pixels = surrounding(op.axes, position_of(op.axes, block, tap),
                                                  &offsets[(point - block) * op.axes.size() + block], op.blocks);
      for (std::int64_t image = group * channels; image < (group + 1) * channels; ++image) {
        const std::int64_t i = (image * op.taps + tap) * op.blocks + block;
        for (const Tap& pixel : pixels) {
          const double value = x[image * plane + pixel.index] * (mask.empty() ? 1 : mask[point]);
          y[i] += pixel.weight * value;
          scales[i] = std::fmax(scales[i], extents * std::fabs(value));
        }
      }
    }
  });
}

void deform_conv(const op::DeformConv& op, Call& call) {
  const Shape& weights = call.shape(1);
  const Shape& shape = call.output_shape();
  const DeformedColumns sampling{op.conv.sliding.resolve(call.shape(0), weights), op.offset_groups,
                                 extent_of(weights, 2, call.rank(1)), extent_of(shape, 2, call.rank(0))};
  const Tensor columns = call.apply(sampling, {call.value(0), call.value(2), call.has(4) ? call.value(4) : Value()});
  const std::int64_t depth = weights[1] * sampling.taps;
  const Tensor y = call.apply(op::Conv{.group = op.conv.group},
                              {columns.reshaped({shape[0], op.conv.group * depth, sampling.blocks}),
                               call.tensor(1).reshaped({weights[0], depth, 1}), call.has(3) ? call.value(3) : Value()});
  call.set(0, y.reshaped(shape));
}

const Kernels kKernels{kernel(col2im), kernel(deformed_columns), kernel(deform_conv)};

}  // namespace
}  // namespace nodediff::cpu
