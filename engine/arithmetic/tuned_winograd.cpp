#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "engine/arithmetic/winograd.h"
#include "engine/ir/statistics.h"
#include "engine/support/parallel.h"

namespace nodediff {
namespace {

/// F(6,3) on the points 0, 1, 2 and 1/2 stands for an unknown transform. These are its mean gain, how much more its
/// corners err, and how many pixels beyond an element's own taps a tile reaches.
constexpr double kUsualGain = 6;
constexpr double kUsualPeak = 3;
constexpr std::int64_t kAround = 5;

/// How much Winograd's method on these points and infinity magnifies roundings, at each position of a tile.
std::vector<double> gains_in_tile(std::span<const double> points, std::int64_t taps) {
  if (taps == 1) return {1};
  // The squares of the coefficients of the polynomial whose roots are all the points but one.
  const auto squares_without = [&](std::size_t left_out) {
    std::vector<double> coefficients(points.size() + 1);
    coefficients[0] = 1;
    for (std::size_t root = 0; root < points.size(); ++root) {
      for (std::size_t k = points.size(); k > 0 && root != left_out; --k)
        coefficients[k] -= points[root] * coefficients[k - 1];
    }
    return squares_of(coefficients);
  };
  std::vector<double> gains(points.size() + 2 - taps);
  gains.back() = squares_without(points.size());
  for (std::size_t i = 0; i < points.size(); ++i) {
    double squares = 0;
    for (std::int64_t tap = 0; tap < taps; ++tap) squares += std::pow(points[i], 2 * tap);
    for (const double other : points) squares /= other != points[i] ? std::pow(points[i] - other, 2) : 1;
    for (std::size_t k = 0; k < gains.size(); ++k)
      gains[k] += squares * squares_without(i) * std::pow(points[i], 2 * k);
  }
  for (double& gain : gains) gain = std::sqrt(gain / static_cast<double>(taps));
  return gains;
}

/// Turns one axis of a plane from the input's length to the output's, with the largest value in each element's tile, or
/// around it if `tile` is 0. `inner` is the size of the axes behind it.
std::vector<double> largest_in_tile(const std::vector<double>& plane, const op::SlidingAxis& axis, std::int64_t tile,
                                    std::int64_t inner) {
  const std::int64_t outer = std::ssize(plane) / axis.input / inner;
  std::vector<double> largest(outer * axis.output * inner);
  for (std::int64_t row = 0; row < outer; ++row) {
    for (std::int64_t to = 0; to < axis.output; ++to) {
      double* target = &largest[(row * axis.output + to) * inner];
      const std::int64_t before = tile > 0 ? to / axis.dilation % tile : kAround;
      for (std::int64_t tap = -before; tap < axis.kernel + (tile > 0 ? tile - 1 - before : kAround); ++tap) {
        const std::int64_t from = to - axis.pad_begin + tap * axis.dilation;
        if (from < 0 || from >= axis.input) continue;
        const double* source = &plane[(row * axis.input + from) * inner];
        for (std::int64_t i = 0; i < inner; ++i) target[i] = std::max(target[i], source[i]);
      }
    }
  }
  return largest;
}

/// A pixel's energy is the sum over channels of its square times the squares of that channel's weights.
NODEDIFF_VECTORISED void add_energy(std::span<const double> weights, std::int64_t taps,
                                    const double* __restrict squares, std::span<double> energy) {
  for (; !weights.empty(); weights = weights.subspan(taps)) {
    double weight = 0;
    for (const double tap : weights.first(taps)) weight += tap * tap;
    for (double& pixel : energy) pixel += weight * *squares++;
  }
}

}  // namespace

Reach transformed_convolution(const op::Conv& conv, const Evaluation& evaluation, std::span<const double> points,
                              double unit) {
  const Tensor& input = evaluation.inputs[0].tensor();
  const Shape& filters = evaluation.inputs[1].tensor().shape();
  if (evaluation.result.size() == 0 || input.size() == 0) return {};
  const std::vector<op::SlidingAxis> axes = conv.sliding.resolve(input.shape(), filters);
  std::vector<double> gains{points.empty() ? kUsualGain : 0.5};
  Shape tiles;
  for (const op::SlidingAxis& axis : axes) {
    if (!points.empty() && axis.kernel > std::ssize(points)) return {};
    const std::vector<double> in_tile = points.empty() ? std::vector<double>{1} : gains_in_tile(points, axis.kernel);
    tiles.push_back(points.empty() ? 0 : std::ssize(in_tile));
    for (const double outer : std::exchange(gains, {})) {
      for (std::int64_t i = 0; i < axis.output; ++i)
        gains.push_back(outer * in_tile[i / axis.dilation % std::ssize(in_tile)]);
    }
  }

  const std::vector<double> weights = evaluation.inputs[1].tensor().to_reals();
  std::vector<double> squares = input.to_reals();
  for (double& value : squares) value = std::isfinite(value) ? value * value : 0;
  const std::int64_t area = input.size() / input.shape()[0] / input.shape()[1];
  const std::int64_t taps = std::ssize(weights) / filters[0] / filters[1];
  const auto noise = std::make_shared<std::vector<double>>(input.shape()[0] * filters[0] * gains.size());
  parallel_for(input.shape()[0] * filters[0], 1, [&](std::int64_t map, std::int64_t /*end*/) {
    const std::int64_t filter = map % filters[0];
    const std::int64_t first = map / filters[0] * input.shape()[1] + filter / (filters[0] / conv.group) * filters[1];
    std::vector<double> energy(area);
    add_energy(std::span(weights).subspan(filter * filters[1] * taps, filters[1] * taps), taps, &squares[first * area],
               energy);
    const double least = points.empty() ? total_of(energy) / static_cast<double>(area) : 0;
    for (std::int64_t i = 0, inner = area; i < std::ssize(axes); ++i)
      energy = largest_in_tile(energy, axes[i], tiles[i], inner /= axes[i].input);
    for (std::size_t i = 0; i < energy.size(); ++i)
      (*noise)[map * gains.size() + i] = unit * gains[i] * std::sqrt(std::max(energy[i], least));
  });
  return {.noise = [noise](std::int64_t i) { return (*noise)[i]; }, .peak = points.empty() ? kUsualPeak : 1};
}

}  // namespace nodediff
