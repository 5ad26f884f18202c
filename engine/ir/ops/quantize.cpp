#include "engine/ir/ops/quantize.h"

#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {

void Granularity::validate(const Operands& in) const {
  const Tensor& scale = in.tensor(1);
  require(is_real(scale.dtype()), "the scale must be real, not {}", name_of(scale.dtype()));
  if (in.has(2) && in.tensor(2).size() != scale.size())
    fail("the zero point {} does not match the scale {}", describe(in.tensor(2)), describe(scale));
  require(block_size >= 0, "the block size {} is negative", block_size);
  if (scale.size() == 1) return;
  const std::int64_t along = block_size == 0 && in.rank(0) == 1 ? 0 : resolve_axis(axis, in.rank(0));
  Shape wanted{in.shape(0)[along]};
  if (block_size > 0) {
    wanted = in.shape(0);
    wanted[along] = wanted[along] == 0 ? 0 : (wanted[along] - 1) / block_size + 1;
  }
  if (scale.shape() != wanted)
    fail("the scale must have shape {} or one element, but is {}", to_string(wanted), describe(scale));
}

TensorTypes Quantize::infer(const Operands& in) const {
  granularity.validate(in);
  const DType dtype = output != DType::Undefined ? output : in.has(2) ? in.dtype(2) : DType::UInt8;
  require(!in.has(2) || in.dtype(2) == dtype, "the zero point must have the output's type, {}", name_of(dtype));
  require(is_integer(dtype) ? bits_of(dtype) <= 32 : is_real(dtype) && bits_of(dtype) <= 8, "cannot quantise to {}",
          name_of(dtype));
  return {{dtype, in.shape(0)}};
}

TensorTypes Dequantize::infer(const Operands& in) const {
  granularity.validate(in);
  require(!in.has(2) || in.dtype(2) == in.dtype(0), "the zero point must have the input's type, {}",
          name_of(in.dtype(0)));
  return {{output != DType::Undefined ? output : in.dtype(1), in.shape(0)}};
}

TensorTypes DynamicQuantize::infer(const Operands& in) {
  require(is_real(in.dtype(0)), "the input must be real, not {}", name_of(in.dtype(0)));
  return {{DType::UInt8, in.shape(0)}, {DType::Float32, {}}, {DType::UInt8, {}}};
}

}  // namespace nodediff::op
