#include "engine/ir/ops/cast.h"

#include "engine/support/text.h"

namespace nodediff::op {

TensorTypes Cast::infer(const Operands& in) const { return {{to == DType::Undefined ? in.dtype(1) : to, in.shape(0)}}; }

TensorTypes BitCast::infer(const Operands& in) const {
  const DType from = in.dtype(0);
  require(from != DType::String && to != DType::String && bits_of(from) == bits_of(to),
          "the bits of {} cannot be read as {}", name_of(from), name_of(to));
  return {{to, in.shape(0)}};
}

}  // namespace nodediff::op
