#include "engine/ir/ops/elementwise.h"

#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {
namespace {

void require_bool(const Operands& in, std::size_t input) {
  require(in.dtype(input) == DType::Bool, "input {} must be bool, not {}", input, name_of(in.dtype(input)));
}

}  // namespace

OpTraits Unary::traits() const {
  using enum Kind;
  return {.elementwise = true,
          .discretises = kind == Round || kind == Floor || kind == Ceil,
          .decider = kind == Sign || kind == ThresholdedRelu || kind == Shrink || kind == IsNaN || kind == IsInf};
}

TensorTypes Unary::infer(const Operands& in) const {
  using enum Kind;
  const bool takes_integers =
      kind == Abs || kind == Neg || kind == Sign || kind == Relu || kind == Erf || kind == Shrink;
  const auto require_type = kind == Not          ? require_bool
                            : kind == BitwiseNot ? require_integer
                            : takes_integers     ? require_numeric
                                                 : require_real;
  require_type(in, 0);
  return {{kind == IsNaN || kind == IsInf ? DType::Bool : in.dtype(0), in.shape(0)}};
}

TensorTypes Binary::infer(const Operands& in) const {
  using enum Kind;
  if (kind != Pow) require_same_type(in, 0, 2);
  if (kind != Equal || in.dtype(0) != DType::String) {
    require_numeric(in, 0);
    require_numeric(in, 1);
  }
  if (kind >= And && kind <= Xor) require_bool(in, 0);
  if (kind >= BitwiseAnd && kind <= ShiftRight) require_integer(in, 0);
  if (kind == PRelu) require_broadcasts_to(in.shape(1), in.shape(0));
  return {{compares() ? DType::Bool : in.dtype(0), broadcast(in.shape(0), in.shape(1))}};
}

TensorTypes Variadic::infer(const Operands& in) {
  require_numeric(in, 0);
  require_same_type(in, 0, in.size());
  Shape shape;
  for (std::size_t input = 0; input < in.size(); ++input) shape = broadcast(shape, in.shape(input));
  return {{in.dtype(0), shape}};
}

TensorTypes Clip::infer(const Operands& in) {
  require_numeric(in, 0);
  for (const std::size_t bound : {1, 2}) {
    require_scalar(in, bound);
    require(!in.has(bound) || in.dtype(bound) == in.dtype(0) || in.dtype(bound) == DType::Float32,
            "input {} must have the type of input 0", bound);
  }
  return {in.type(0)};
}

TensorTypes Where::infer(const Operands& in) {
  require_bool(in, 0);
  require_same_type(in, 1, 3);
  return {{in.dtype(1), broadcast(in.shape(0), broadcast(in.shape(1), in.shape(2)))}};
}

bool Dropout::drops(const Operands& in) { return in.has(2) && in.integer(2) != 0 && (!in.has(1) || in.real(1) != 0); }

TensorTypes Dropout::infer(const Operands& in) const {
  require_real(in, 0);
  if (in.output_count() < 2) return {in.type(0)};
  return {in.type(0), {bool_mask ? DType::Bool : in.dtype(0), in.shape(0)}};
}

}  // namespace nodediff::op
