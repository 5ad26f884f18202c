#include "engine/ir/ops/linear.h"

#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {
namespace {

void require_convolution(const Operands& in, std::int64_t group) {
  require_same_type(in, 0, 3);
  require_rank(in, 0, 3);
  require_rank(in, 1, in.rank(0), in.rank(0));
  require(group >= 1 && group < (1 << 30) && in.shape(1)[0] % group == 0, "{} groups do not divide weights {}", group,
          to_string(in.shape(1)));
}

void require_bias(const Operands& in, std::int64_t channels) {
  if (in.has(2))
    require(in.shape(2) == Shape{channels}, "the bias must have shape [{}], not {}", channels, to_string(in.shape(2)));
}

}  // namespace

TensorTypes Conv::infer(const Operands& in) const {
  require_convolution(in, group);
  const Shape& x = in.shape(0);
  const Shape& w = in.shape(1);
  require(x[1] % group == 0 && x[1] / group == w[1], "input {} does not have the channels of weights {} in {}",
          to_string(x), to_string(w), counted(group, "group"));
  require_bias(in, w[0]);
  return {{in.dtype(0), sliding_output(x[0], w[0], sliding.resolve(x, w))}};
}

std::vector<SlidingAxis> ConvTranspose::resolve(const Shape& input, const Shape& weights) const {
  std::vector<SlidingAxis> axes = sliding.attributes(input, weights);
  const std::size_t rank = axes.size();
  require(output_padding.empty() || output_padding.size() == rank, "output_padding must have {} entries", rank);
  require(output_shape.empty() || output_shape.size() == rank || output_shape.size() == rank + 2,
          "output_shape must have {} entries", rank);
  element_count(output_padding);
  element_count(output_shape);
  for (std::size_t i = 0; i < rank; ++i) {
    SlidingAxis& axis = axes[i];
    const std::int64_t full = (axis.input - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1 +
                              (output_padding.empty() ? 0 : output_padding[i]);
    if (output_shape.empty() && sliding.padding == Sliding::Padding::Explicit) {
      axis.output = full - axis.pad_begin - axis.pad_end;
      continue;
    }
    axis.output = output_shape.empty() ? axis.input * axis.stride : output_shape[output_shape.size() - rank + i];
    // An output larger than the taps reach grows at its end.
    const std::int64_t total = full - axis.output;
    axis.pad_begin = total < 0 ? 0 : sliding.padding == Sliding::Padding::SameUpper ? total / 2 : total - total / 2;
    axis.pad_end = total - axis.pad_begin;
  }
  return axes;
}

TensorTypes ConvTranspose::infer(const Operands& in) const {
  require_convolution(in, group);
  const Shape& x = in.shape(0);
  const Shape& w = in.shape(1);
  require(x[1] == w[0], "input {} does not have the channels of weights {}", to_string(x), to_string(w));
  require_bias(in, w[1] * group);
  return {{in.dtype(0), sliding_output(x[0], w[1] * group, resolve(x, w))}};
}

TensorTypes MatMul::infer(const Operands& in) {
  require_same_type(in, 0, 2);
  require_rank(in, 0, 1);
  require_rank(in, 1, 1);
  const Shape& a = in.shape(0);
  const Shape& b = in.shape(1);
  require(a.back() == b[b.size() == 1 ? 0 : b.size() - 2], "cannot multiply {} by {}", to_string(a), to_string(b));
  const auto batch = [](const Shape& shape) {
    return shape.size() > 2 ? Shape(shape.begin(), shape.end() - 2) : Shape{};
  };
  Shape shape = broadcast(batch(a), batch(b));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return {{in.dtype(0), shape}};
}

TensorTypes Gemm::infer(const Operands& in) const {
  require_same_type(in, 0, 3);
  require_rank(in, 0, 1);
  require_rank(in, 1, 2, 2);
  const Shape& a = in.shape(0);
  const Shape& b = in.shape(1);
  Shape shape = a;
  if (transpose_a && a.size() > 1) std::swap(shape[a.size() - 2], shape.back());
  require(shape.back() == b[transpose_b ? 1 : 0], "cannot multiply {} by {}", to_string(a), to_string(b));
  shape.back() = b[transpose_b ? 0 : 1];
  if (in.has(2)) require_broadcasts_to(in.shape(2), shape);
  return {{in.dtype(0), shape}};
}

}  // namespace nodediff::op
