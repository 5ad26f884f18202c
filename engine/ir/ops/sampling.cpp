#include "engine/ir/ops/sampling.h"

#include <cmath>

#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {
namespace {

std::vector<double> reals_if_any(const Operands& in, std::size_t input) {
  return in.has(input) ? in.tensor(input).to_reals() : std::vector<double>{};
}

std::int64_t whole_extent(double extent) {
  require(extent >= 0 && extent < 0x1p53, "cannot resize to an extent of {}", extent);
  return static_cast<std::int64_t>(extent);
}

void keep_aspect(Resize::Aspect aspect, const std::vector<std::int64_t>& resized, std::vector<Resize::Axis>& axes) {
  Resize::Axis chosen = axes[resized[0]];
  for (const std::int64_t axis : resized) {
    const bool smaller = axes[axis].numerator / axes[axis].denominator < chosen.numerator / chosen.denominator;
    if (smaller == (aspect == Resize::Aspect::NotLarger)) chosen = axes[axis];
  }
  for (const std::int64_t index : resized) {
    Resize::Axis& axis = axes[index];
    axis.numerator = chosen.numerator;
    axis.denominator = chosen.denominator;
    axis.output = whole_extent(static_cast<double>(axis.input) * axis.numerator / axis.denominator + 0.5);
  }
}

}  // namespace

std::vector<Resize::Axis> Resize::resolve(const Operands& in) const {
  std::vector<Axis> result;
  for (const std::int64_t extent : in.shape(0)) result.push_back({extent, extent});
  const std::vector<std::int64_t> resized = axes_or_first(axes, result.size(), in.rank(0));
  const std::vector<double> scales = reals_if_any(in, scales_first ? 1 : 2);
  const std::vector<double> sizes = reals_if_any(in, 3);
  require(scales.empty() != sizes.empty(), "exactly one of scales and sizes must be given");
  require(scales.size() + sizes.size() == resized.size(), "{} scales or sizes do not match {} axes",
          scales.size() + sizes.size(), resized.size());
  const std::vector<double> roi =
      coordinates == Coordinates::CropAndResize ? reals_if_any(in, 1) : std::vector<double>{};
  require(roi.empty() || roi.size() == 2 * resized.size(), "roi must have {} elements, not {}", 2 * resized.size(),
          roi.size());

  for (std::size_t i = 0; i < resized.size(); ++i) {
    Axis& axis = result[resized[i]];
    if (sizes.empty()) {
      require(scales[i] > 0, "scale {} is not positive", scales[i]);
      axis.numerator = scales[i];
      // In float32, as in ONNX's shape inference: 10 * 0.7f is 7.
      axis.output =
          scales[i] == 1 ? axis.input : whole_extent(static_cast<float>(static_cast<double>(axis.input) * scales[i]));
    } else {
      axis.output = whole_extent(sizes[i]);
      require(axis.input > 0 || axis.output == 0, "cannot resize an empty axis to {}", axis.output);
      if (axis.input > 0) axis = {axis.input, axis.output, sizes[i], static_cast<double>(axis.input)};
    }
    if (roi.empty()) continue;
    axis.start = roi[i];
    axis.end = roi[resized.size() + i];
    require(std::isfinite(axis.start) && std::isfinite(axis.end), "roi is not finite");
  }
  if (!sizes.empty() && aspect != Aspect::Stretch) keep_aspect(aspect, resized, result);
  return result;
}

TensorTypes Resize::infer(const Operands& in) const {
  Shape shape;
  for (const Axis& axis : resolve(in)) shape.push_back(axis.output);
  return {{in.dtype(0), shape}};
}

TensorTypes GridSample::infer(const Operands& in) {
  require_rank(in, 0, 3);
  require_rank(in, 1, in.rank(0), in.rank(0));
  const Shape& grid = in.shape(1);
  require(grid[0] == in.shape(0)[0] && grid.back() == in.rank(0) - 2, "grid {} does not fit input {}", to_string(grid),
          to_string(in.shape(0)));
  require(extent_of(in.shape(0), 2, in.rank(0)) > 0, "cannot sample an empty image");
  Shape shape{grid[0], in.shape(0)[1]};
  shape.insert(shape.end(), grid.begin() + 1, grid.end() - 1);
  return {{in.dtype(0), shape}};
}

TensorTypes AffineGrid::infer(const Operands& in) {
  Shape shape = in.list(1);
  require(shape.size() == 4 || shape.size() == 5, "size must have 4 or 5 elements, not {}", shape.size());
  const std::int64_t rank = std::ssize(shape) - 2;
  require(in.shape(0) == Shape{shape[0], rank, rank + 1}, "theta {} does not fit size {}", to_string(in.shape(0)),
          to_string(shape));
  shape.erase(shape.begin() + 1);
  shape.push_back(rank);
  return {{in.dtype(0), shape}};
}

}  // namespace nodediff::op
