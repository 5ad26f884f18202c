#include "engine/ir/ops/vision.h"

#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {
namespace {

TensorTypes pooled_regions(const Operands& in, std::int64_t columns, std::int64_t height, std::int64_t width) {
  require_rank(in, 0, 4, 4);
  require_rank(in, 1, 2, 2);
  require_shape(in, 1, {in.shape(1)[0], columns});
  require(height > 0 && width > 0 && extent_of(in.shape(0), 2, 4) > 0, "the image and the output must not be empty");
  return {{in.dtype(0), {in.shape(1)[0], in.shape(0)[1], height, width}}};
}

}  // namespace

TensorTypes RoiAlign::infer(const Operands& in) const {
  TensorTypes types = pooled_regions(in, 4, height, width);
  require_shape(in, 2, {in.shape(1)[0]});
  return types;
}

TensorTypes MaxRoiPool::infer(const Operands& in) const { return pooled_regions(in, 5, height, width); }

TensorTypes DeformConv::infer(const Operands& in) const {
  const Values plain{in.value(0), in.value(1), in.has(3) ? in.value(3) : Value()};
  TensorTypes types = conv.infer(Operands(plain, 1));
  require(offset_groups > 0 && in.shape(0)[1] % offset_groups == 0, "{} offset groups do not divide {} channels",
          offset_groups, in.shape(0)[1]);
  Shape shape = types[0].shape;
  shape[1] = element_count(Shape{offset_groups, extent_of(in.shape(1), 2, in.rank(1))});
  if (in.has(4)) require_shape(in, 4, shape);
  shape[1] = element_count(Shape{shape[1], in.rank(0) - 2});
  require_shape(in, 2, shape);
  return types;
}

std::vector<SlidingAxis> Col2Im::resolve(const Operands& in) const {
  Shape image = in.list(1);
  image.insert(image.begin(), {1, 1});
  element_count(image);
  Sliding blocks = sliding;
  blocks.kernel = in.list(2);
  return blocks.resolve(image);
}

TensorTypes Col2Im::infer(const Operands& in) const {
  require_rank(in, 0, 3, 3);
  const std::vector<SlidingAxis> axes = resolve(in);
  const std::int64_t block = element_count(in.list(2));
  const std::int64_t channels = in.shape(0)[1] / block;
  require_shape(in, 0, {in.shape(0)[0], channels * block, element_count(sliding_output(1, 1, axes))});
  Shape shape = in.list(1);
  shape.insert(shape.begin(), {in.shape(0)[0], channels});
  return {{in.dtype(0), shape}};
}

}  // namespace nodediff::op
