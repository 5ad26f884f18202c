#include "engine/ir/ops/blocks.h"

#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {

TensorTypes BlockGather::infer(const Operands& in) const {
  const DType dtype = in.dtype(0);
  const bool is_float = is_real(dtype) && bits_of(dtype) <= 8;
  require(is_float || dtype == DType::UInt8 || dtype == DType::UInt4 || dtype == DType::Int4,
          "the table cannot be of type {}", name_of(dtype));
  require_integer(in, 1);
  require_real(in, 2);
  require(is_float || block_size > 0, "integer codes need a block size");
  const std::int64_t rank = in.rank(0);
  const std::int64_t gathered = resolve_axis(gather_axis, rank);
  const std::int64_t blocked = resolve_axis(block_axis, rank);
  const std::int64_t packing = codes_per_element(in);
  require(packing == 1 || (blocked == rank - 1 && gathered != blocked),
          "packed codes must be quantised along their last axis, and gathered along another");
  require_rank(in, 2, rank, rank);

  Shape shape = in.shape(0);
  shape.back() *= packing;
  Shape blocks = shape;
  blocks[blocked] = block_size == 0 ? 1 : shape[blocked] / block_size + (shape[blocked] % block_size != 0 ? 1 : 0);
  for (std::int64_t axis = 0; is_float && axis < rank; ++axis) {
    if (axis != blocked && in.shape(2)[axis] == 1) blocks[axis] = 1;
  }
  require_shape(in, 2, blocks);
  if (in.has(3)) {
    require(!is_float && in.dtype(3) == dtype, "zero points are for integer codes, and must have their type");
    blocks.back() = (blocks.back() + packing - 1) / packing;
    require_shape(in, 3, blocks);
  }
  shape.insert(shape.erase(shape.begin() + gathered), in.shape(1).begin(), in.shape(1).end());
  return {{in.dtype(2), shape}};
}

}  // namespace nodediff::op
