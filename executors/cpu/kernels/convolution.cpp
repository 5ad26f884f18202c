#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/ir/elements.h"
#include "engine/ir/ops/linear.h"
#include "engine/ir/shapes.h"
#include "engine/support/parallel.h"
#include "executors/cpu/product/product.h"

namespace nodediff::cpu {
namespace {

/// Bounds a ConvTranspose's scratch memory, unless one tap alone has more.
constexpr std::int64_t kSharesAtOnce = 1 << 21;

using Axes = std::vector<op::SlidingAxis>;

Tensor pad_with_zeros(const Tensor& input, const Axes& axes) {
  Shape shape = input.shape();
  for (std::size_t axis = 0; axis < axes.size(); ++axis) shape[axis + 2] += axes[axis].pad_begin + axes[axis].pad_end;
  if (shape == input.shape()) return input;
  const Tensor padded(input.dtype(), shape);
  Offsets rows{axes.back().pad_begin};
  for (std::size_t axis = 0; axis + 1 < axes.size(); ++axis) {
    const std::int64_t stride = padded.strides()[axis + 2];
    rows = nest(nest(rows, {axes[axis].pad_begin * stride}), steps(axes[axis].input, stride));
  }
  const auto width = static_cast<std::int64_t>(width_of(input.dtype()));
  const std::int64_t row_bytes = axes.back().input * width;
  const std::int64_t plane_bytes = padded.strides()[1] * width;
  parallel_for(shape[0] * shape[1], (1 << 18) / std::max<std::int64_t>(plane_bytes, 1),
               [&](std::int64_t begin, std::int64_t end) {
                 const std::byte* from = input.bytes() + begin * std::ssize(rows) * row_bytes;
                 for (std::byte* plane = padded.bytes() + begin * plane_bytes; begin < end;
                      ++begin, plane += plane_bytes) {
                   std::memset(plane, 0, plane_bytes);
                   for (const std::int64_t row : rows) {
                     std::memcpy(plane + row * width, from, row_bytes);
                     from += row_bytes;
                   }
                 }
               });
  return padded;
}

void conv(const op::Conv& op, Call& call) {
  if (call.output().size() == 0) return;
  const Shape& weights = call.shape(1);
  const Axes axes = op.sliding.resolve(call.shape(0), weights);
  const Tensor input = pad_with_zeros(factor_data(call.tensor(0)), axes);
  const Shape& strides = input.strides();
  Offsets positions = steps(input.shape()[0], strides[0]);
  Offsets taps = steps(weights[1], strides[1]);
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    positions = nest(positions, steps(axes[axis].output, axes[axis].stride * strides[axis + 2]));
    taps = nest(taps, steps(axes[axis].kernel, axes[axis].dilation * strides[axis + 2]));
  }
  const std::int64_t filters = weights[0] / op.group;
  const auto depth = std::ssize(taps);
  const std::int64_t run = std::ssize(positions) / input.shape()[0];
  multiply(
      {.left = {factor_data(call.tensor(1)), steps(op.group, filters * depth), steps(filters, depth), steps(depth, 1)},
       .right = {input, steps(op.group, weights[1] * strides[1]), std::move(positions), std::move(taps)},
       .run = run,
       .bias = call.has(2) ? call.tensor(2).to_reals() : std::vector<double>{},
       .bias_batch = filters,
       .bias_row = 1,
       .taps = extent_of(weights, 2, std::ssize(weights))},
      call);
}

/// The taps that reach one position of an output plane, each with the input position that it comes from.
void find_sources(const Axes& axes, std::int64_t position,
                  std::vector<std::pair<std::int64_t, std::int64_t>>& sources) {
  sources.assign(1, {0, 0});
  std::int64_t taps = 1;
  std::int64_t inputs = 1;
  for (std::size_t i = axes.size(); i-- > 0;) {
    const op::SlidingAxis& axis = axes[i];
    const std::size_t earlier = sources.size();
    for (std::int64_t tap = 0; tap < axis.kernel; ++tap) {
      const std::int64_t reach = position % axis.output + axis.pad_begin - tap * axis.dilation;
      if (reach < 0 || reach % axis.stride != 0 || reach / axis.stride >= axis.input) continue;
      for (std::size_t j = 0; j < earlier; ++j)
        sources.emplace_back(sources[j].first + tap * taps, sources[j].second + reach / axis.stride * inputs);
    }
    sources.erase(sources.begin(), sources.begin() + static_cast<std::ptrdiff_t>(earlier));
    position /= axis.output;
    taps *= axis.kernel;
    inputs *= axis.input;
  }
}

/// Where one tap takes an input plane to in an output plane: runs of `length` positions along the last axis, which
/// start at these pairs of positions.
struct TapRuns {
  std::vector<std::pair<std::int64_t, std::int64_t>> starts{{0, 0}};
  std::int64_t length = 0;
};

TapRuns runs_of(const Axes& axes, std::int64_t tap, std::int64_t taps) {
  TapRuns runs;
  for (const op::SlidingAxis& axis : axes) {
    taps /= axis.kernel;
    const std::int64_t shift = tap / taps % axis.kernel * axis.dilation - axis.pad_begin;
    const auto inputs_below = [&](std::int64_t output) {
      return std::clamp<std::int64_t>((output - shift + axis.stride - 1) / axis.stride, 0, axis.input);
    };
    const std::int64_t first = inputs_below(0);
    runs.length = inputs_below(axis.output) - first;
    const std::int64_t rows = &axis == &axes.back() ? std::min<std::int64_t>(runs.length, 1) : runs.length;
    for (const auto& [from, to] : std::exchange(runs.starts, {})) {
      for (std::int64_t i = first; i < first + rows; ++i)
        runs.starts.emplace_back(from * axis.input + i, to * axis.output + i * axis.stride + shift);
    }
  }
  return runs;
}

/// A product gives what a few taps add from each input position, and their shares are added to the outputs.
void conv_transpose(const op::ConvTranspose& op, Call& call) {
  const std::span<double> result = call.real_output();
  if (result.empty()) return;
  const Tensor input = factor_data(call.tensor(0));
  const Tensor weights = factor_data(call.tensor(1));
  const Axes axes = op.resolve(input.shape(), weights.shape());
  const std::int64_t channels = input.shape()[1] / op.group;
  const std::int64_t filters = weights.shape()[1];
  const std::int64_t all_filters = filters * op.group;
  const std::int64_t taps = extent_of(weights.shape(), 2, weights.rank());
  const std::int64_t area = extent_of(input.shape(), 2, input.rank());
  const std::int64_t plane = extent_of(call.output_shape(), 2, input.rank());
  const std::vector<double> bias = call.has(2) ? call.tensor(2).to_reals() : std::vector<double>(all_filters);

  const std::int64_t maps = std::ssize(result) / plane;
  const Tensor squares = call.rounding().values_only ? Tensor() : Tensor::zeros(DType::Float32, call.output_shape());
  const bool single = call.rounding().carrier == DType::Float32 && call.dtype(0) != DType::Float64;
  for (std::int64_t map = 0; map < maps; ++map)
    std::ranges::fill(result.subspan(map * plane, plane), bias[map % all_filters]);

  Product product{.left = {weights, steps(op.group, channels * filters * taps), {}, steps(channels, filters * taps)},
                  .right = {input, steps(op.group, channels * area),
                            nest(steps(input.shape()[0], input.strides()[0]), steps(area, 1)), steps(channels, area)},
                  .run = area};
  double squares_factor = 1;
  const std::int64_t at_once = std::max<std::int64_t>(1, kSharesAtOnce / maps / std::max<std::int64_t>(area, 1));
  for (std::int64_t first = 0; first < taps && area > 0; first += at_once) {
    const std::int64_t few = std::min(at_once, taps - first);
    product.left.lines = nest(nest(steps(filters, taps), {first}), steps(few, 1));
    const Tensor shares(DType::Float64, {maps, few, area});
    const Tensor share_squares = squares ? Tensor(DType::Float32, shares.shape()) : Tensor();
    squares_factor =
        multiply_into(product, single ? Pass::Kind::Single : Pass::Kind::Double, shares, share_squares, call);
    for (std::int64_t tap = 0; tap < few; ++tap) {
      const TapRuns runs = runs_of(axes, first + tap, taps);
      parallel_for(maps, 32768 / area, [&, stride = axes.back().stride](std::int64_t begin, std::int64_t end) {
        const auto add = [&]<class T>(std::int64_t map, const Tensor& parts, std::span<T> totals) {
          const std::span<const T> values = parts.span<const T>().subspan((map * few + tap) * area);
          for (const auto& [from, to] : runs.starts) {
            for (std::int64_t i = 0; i < runs.length; ++i) totals[map * plane + to + i * stride] += values[from + i];
          }
        };
        for (std::int64_t map = begin; map < end; ++map) {
          add(map, shares, result);
          if (squares) add(map, share_squares, squares.span<float>());
        }
      });
    }
  }

  // Only about one tap in each stride reaches a given output.
  std::int64_t count = channels;
  for (const op::SlidingAxis& axis : axes) count *= std::max<std::int64_t>(1, axis.kernel / axis.stride);
  const auto terms = [=, groups = op.group](std::int64_t index, Sum& sum) {
    std::vector<std::pair<std::int64_t, std::int64_t>> sources;
    find_sources(axes, index % plane, sources);
    const std::int64_t filter = index / plane % all_filters;
    const std::int64_t image = index / plane / all_filters;
    sum.bias = bias[filter];
    for (const auto& [tap, from] : sources) {
      for (std::int64_t channel = filter / filters * channels; channel < (filter / filters + 1) * channels; ++channel) {
        sum.terms.push_back(real_at(input, (image * groups * channels + channel) * area + from) *
                            real_at(weights, (channel * filters + filter % filters) * taps + tap));
      }
    }
  };
  call.budget() = {.terms = terms, .count = count, .squares = squares, .squares_factor = squares_factor};
}

const Kernels kKernels{kernel(conv, true), kernel(conv_transpose, true)};

}  // namespace
}  // namespace nodediff::cpu
