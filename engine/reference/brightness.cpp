#include "engine/reference/brightness.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"

namespace nodediff {
namespace {

/// How many pixels beyond an element's own taps a tile of six can reach.
constexpr std::int64_t kAround = 5;

/// Turns one axis of a plane from the input's length to the output's. `inner` is the size of the axes behind it.
std::vector<double> largest_around(const std::vector<double>& plane, const op::SlidingAxis& axis, std::int64_t inner) {
  const std::int64_t outer = std::ssize(plane) / axis.input / inner;
  std::vector<double> largest(outer * axis.output * inner);
  for (std::int64_t row = 0; row < outer; ++row) {
    for (std::int64_t to = 0; to < axis.output; ++to) {
      double* target = &largest[(row * axis.output + to) * inner];
      for (std::int64_t tap = -kAround; tap < axis.kernel + kAround; ++tap) {
        const std::int64_t from = to - axis.pad_begin + tap * axis.dilation;
        if (from < 0 || from >= axis.input) continue;
        const double* source = &plane[(row * axis.input + from) * inner];
        for (std::int64_t i = 0; i < inner; ++i) target[i] = std::max(target[i], source[i]);
      }
    }
  }
  return largest;
}

}  // namespace

Brightness brightness_of(const op::Conv& conv, const Tensor& input, const Tensor& weights, Mixing mixing) {
  const Shape& filters = weights.shape();
  const std::vector<op::SlidingAxis> axes = conv.sliding.resolve(input.shape(), filters);
  const std::vector<double> w = weights.to_reals();
  std::vector<double> squares = input.to_reals();
  for (double& value : squares) value = std::isfinite(value) ? value * value : 0;
  const std::int64_t images = input.shape()[0];
  const std::int64_t area = input.size() / images / input.shape()[1];
  const std::int64_t taps = weights.size() / filters[0] / filters[1];

  Brightness brightness;
  for (std::int64_t image = 0; image < images; ++image) {
    for (std::int64_t filter = 0; filter < filters[0]; ++filter) {
      const std::int64_t first = image * input.shape()[1] + filter / (filters[0] / conv.group) * filters[1];
      std::vector<double> plane(area);
      for (std::int64_t channel = 0; channel < filters[1]; ++channel) {
        const double weight = squares_of(std::span(w).subspan((filter * filters[1] + channel) * taps, taps));
        const double* pixels = &squares[(first + channel) * area];
        for (std::int64_t i = 0; i < area; ++i) plane[i] += weight * pixels[i];
      }
      const double mean = total_of(plane) / static_cast<double>(area);
      std::int64_t inner = area;
      for (const op::SlidingAxis& axis : axes) {
        inner /= axis.input;
        plane = largest_around(plane, axis, inner);
      }
      for (const double energy : plane)
        brightness.nearby.push_back(mixing == Mixing::Image ? std::max(energy, mean) : energy);
      brightness.mean += mean / static_cast<double>(images * filters[0]);
    }
  }
  return brightness;
}

}  // namespace nodediff
