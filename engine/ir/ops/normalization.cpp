#include "engine/ir/ops/normalization.h"

#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {
namespace {

/// Inputs [1, end) are real vectors of this length.
void require_parameters(const Operands& in, std::size_t end, std::int64_t length) {
  for (std::size_t input = 1; input < end; ++input) {
    require_real(in, input);
    if (in.shape(input) != Shape{length})
      fail("input {} must have shape [{}], not {}", input, length, to_string(in.shape(input)));
  }
}

/// Checks X and the scale and bias that broadcast to it, and gives the type of one statistic per row.
TensorType statistic_type(const Operands& in, std::int64_t axis, DType stash) {
  require_real(in, 0);
  require_real(in, 1);
  require_same_type(in, 1, 3);
  require(is_real(stash), "the stash type must be a floating-point type, not {}", name_of(stash));
  Shape shape = in.shape(0);
  require_broadcasts_to(in.shape(1), shape);
  if (in.has(2)) require_broadcasts_to(in.shape(2), shape);
  for (std::int64_t reduced = resolve_axis(axis, in.rank(0)); reduced < in.rank(0); ++reduced) shape[reduced] = 1;
  return {stash, shape};
}

}  // namespace

TensorTypes Softmax::infer(const Operands& in) const {
  require_real(in, 0);
  resolve_axis(axis, in.rank(0));
  return {in.type(0)};
}

TensorTypes BatchNormalization::infer(const Operands& in) const {
  require_real(in, 0);
  require_rank(in, 0, 1);
  require_parameters(in, 5, in.rank(0) == 1 ? 1 : in.shape(0)[1]);
  if (!training) return {in.type(0)};
  return {in.type(0), in.type(3), in.type(4)};
}

TensorTypes LayerNormalization::infer(const Operands& in) const {
  const TensorType statistic = statistic_type(in, axis, stash);
  return {in.type(0), statistic, statistic};
}

TensorTypes RmsNormalization::infer(const Operands& in) const {
  const TensorType statistic = statistic_type(in, axis, stash);
  return {{in.dtype(1), in.shape(0)}, statistic};
}

TensorTypes GroupNormalization::infer(const Operands& in) const {
  require_real(in, 0);
  require_rank(in, 0, 2);
  const std::int64_t channels = in.shape(0)[1];
  require(groups == 0 || (groups > 0 && channels % groups == 0), "{} groups do not divide {} channels", groups,
          channels);
  require_parameters(in, 3, per_group ? groups : channels);
  return {in.type(0)};
}

TensorTypes LpNormalization::infer(const Operands& in) const {
  require_real(in, 0);
  resolve_axis(axis, in.rank(0));
  require(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  return {in.type(0)};
}

TensorTypes MeanVarianceNormalization::infer(const Operands& in) const {
  require_real(in, 0);
  resolve_axes(axes, in.rank(0));
  return {in.type(0)};
}

TensorTypes Lrn::infer(const Operands& in) const {
  require_real(in, 0);
  require_rank(in, 0, 2);
  require(size > 0 && size < (std::int64_t{1} << 31), "a size of {} is out of range", size);
  return {in.type(0)};
}

}  // namespace nodediff::op
