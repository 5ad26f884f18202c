#include "engine/ir/ops/sliding.h"

#include <algorithm>

#include "engine/support/text.h"

namespace nodediff::op {

std::vector<SlidingAxis> Sliding::attributes(const Shape& input, const Shape& weights) const {
  require(input.size() >= 3, "the input must have rank 3 or more, but has shape {}", to_string(input));
  require(weights.empty() || weights.size() == input.size(), "weights {} and input {} differ in rank",
          to_string(weights), to_string(input));
  const std::size_t rank = input.size() - 2;
  const Shape extents = weights.empty() ? kernel : Shape(weights.begin() + 2, weights.end());
  require(extents.size() == rank && (kernel.empty() || kernel == extents),
          "kernel shape {} does not suit input {} and weights {}", to_string(kernel), to_string(input),
          to_string(weights));
  const auto pick = [&](const Shape& list, std::string_view name, std::size_t size, std::size_t at,
                        std::int64_t least) {
    if (list.empty()) return least;
    require(list.size() == size, "{} must have {} entries, not {}", name, size, list.size());
    require(list[at] >= least && list[at] < (std::int64_t{1} << 31), "{} holds {}, which is out of range", name,
            list[at]);
    return list[at];
  };
  std::vector<SlidingAxis> axes(rank);
  for (std::size_t i = 0; i < rank; ++i) {
    axes[i] = {.input = input[i + 2],
               .kernel = pick(extents, "the kernel shape", rank, i, 1),
               .stride = pick(strides, "strides", rank, i, 1),
               .dilation = pick(dilations, "dilations", rank, i, 1),
               .pad_begin = pick(pads, "pads", 2 * rank, i, 0),
               .pad_end = pick(pads, "pads", 2 * rank, rank + i, 0)};
  }
  return axes;
}

std::vector<SlidingAxis> Sliding::resolve(const Shape& input, const Shape& weights) const {
  std::vector<SlidingAxis> axes = attributes(input, weights);
  for (SlidingAxis& axis : axes) {
    const std::int64_t reach = (axis.kernel - 1) * axis.dilation + 1;
    if (padding != Padding::Explicit) {
      axis.output = (axis.input + axis.stride - 1) / axis.stride;
      const std::int64_t total = std::max<std::int64_t>(0, (axis.output - 1) * axis.stride + reach - axis.input);
      axis.pad_begin = padding == Padding::SameUpper ? total / 2 : total - total / 2;
      axis.pad_end = total - axis.pad_begin;
      continue;
    }
    const std::int64_t room = axis.input + axis.pad_begin + axis.pad_end - reach + (ceil_mode ? axis.stride - 1 : 0);
    require(room >= 0, "a kernel that reaches over {} elements does not fit input {}", reach, to_string(input));
    axis.output = room / axis.stride + 1;
    // In ceil mode, no window starts in the end padding.
    if (ceil_mode && (axis.output - 1) * axis.stride >= axis.input + axis.pad_begin) --axis.output;
  }
  return axes;
}

Shape sliding_output(std::int64_t batch, std::int64_t channels, const std::vector<SlidingAxis>& axes) {
  Shape shape{batch, channels};
  for (const SlidingAxis& axis : axes) shape.push_back(axis.output);
  return shape;
}

}  // namespace nodediff::op
