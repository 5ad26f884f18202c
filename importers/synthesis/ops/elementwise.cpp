// Elementwise operators, activations and casts.
#include <algorithm>

#include "engine/ir/elements.h"
#include "importers/synthesis/draw.h"

namespace nodediff::synthesis {
namespace {

constexpr Spread kSpecial = Spread::Special;

Term unary(Draw& d) {
  const Term x = d.operand({.spread = kSpecial});
  const bool shrinks_integers = d.op_type() == "Shrink" && !is_real(x.dtype());
  return d.node({x}, {d.maybe("alpha", {0.3, 1.0, 2.0, d.op_type() == "LeakyRelu" ? -0.5 : 0.01}),
                      d.maybe("beta", {0.0, 0.6}), d.maybe("gamma", {3.0, 0.5}), d.maybe("lambd", {1.5, 0.0}),
                      d.maybe("bias", {1.0, shrinks_integers ? 2 : 0.25}), d.maybe("approximate", {"none", "tanh"}),
                      d.maybe("detect_negative", {0}), d.maybe("detect_positive", {0})});
}

/// Either operand may be the one that is broadcast, or both.
Term other_operand(Draw& d, Term x, DType dtype, Spread spread) {
  Shape shape = d.narrowed(x.shape());
  if (d.chance(0.25) && x.size() < 256) {
    shape = x.shape();
    for (std::int64_t& extent : shape) extent = extent == 1 ? d.integer(1, 3) : d.chance(0.4) ? 1 : extent;
    if (d.chance(0.4) && x.rank() < 5) shape = joined({d.integer(1, 3)}, shape);
  }
  return d.partner(dtype, shape, spread);
}

Term binary(Draw& d) {
  const Term x = d.operand({.spread = kSpecial});
  const Term y = other_operand(d, x, x.dtype(), kSpecial);
  const bool fmod = d.op_type() == "Mod" && (is_real(x.dtype()) || d.chance(0.5));
  return d.node(d.chance(0.7) ? Terms{x, y} : Terms{y, x}, {fmod ? Setting("fmod", 1) : Setting()});
}

Term power(Draw& d) {
  const Term x = d.operand({.spread = kSpecial});
  const DType dtype = d.opset() >= 12 && d.chance(0.4) ? d.any_dtype(1) : x.dtype();
  if (d.chance(0.6)) return d.node({x, d.scalar(dtype, d.pick({0.0, 0.5, 1.0, 2.0, 2.0, 3.0, 4.0, -1.0, -0.5, -2.0}))});
  return d.node({x, other_operand(d, x, dtype, Spread::Plain)});
}

Term bit_shift(Draw& d) {
  const Term x = d.operand();
  const Term amounts = d.parameter(d.between(x.dtype(), d.narrowed(x.shape()), 0, bits_of(x.dtype()) - 1));
  return d.node({x, amounts}, {{"direction", d.pick({"LEFT", "RIGHT"})}});
}

Term prelu(Draw& d) {
  const Term x = d.operand({.spread = kSpecial});
  return d.node({x, d.weights(x.dtype(), d.narrowed(x.shape()))});
}

Term variadic(Draw& d) {
  Terms inputs{d.operand({.spread = kSpecial})};
  const Term x = inputs[0];
  for (int more = d.pick({0, 1, 1, 1, 2, d.is_lone() ? 11 : 1}); more > 0; --more)
    inputs.push_back(d.partner(x.dtype(), d.opset() >= 8 ? d.narrowed(x.shape()) : x.shape(), kSpecial));
  std::swap(inputs[0], inputs[d.integer(0, std::ssize(inputs) - 1)]);
  return d.node(inputs);
}

Term clip(Draw& d) {
  const Term x = d.operand({.spread = kSpecial});
  if (d.opset() < 11 || d.chance(0.5))
    return d.node({x}, {d.maybe("min", {0.0, 0.0, -1.0, -0.3, 0.5}), d.maybe("max", {6.0, 1.0, 0.7, 3.0})});
  Tensor low = d.elements(x.dtype(), {}, d.is_lone() ? Spread::Wide : Spread::Plain);
  Tensor high = d.elements(x.dtype(), {}, d.is_lone() ? Spread::Wide : Spread::Plain);
  // Only from opset 13 does the specification say what bounds in the wrong order do.
  if (real_at(low, 0) > real_at(high, 0) && (d.opset() < 13 || d.chance(0.8))) std::swap(low, high);
  return d.node({x, d.chance(0.7) ? d.parameter(low) : Term(), d.chance(0.7) ? d.parameter(high) : Term()});
}

Term where(Draw& d) {
  const Term x = d.operand({.spread = kSpecial, .position = 1});
  const Term y = other_operand(d, x, x.dtype(), kSpecial);
  const Term condition = d.partner(DType::Bool, d.narrowed(x.shape()));
  return d.node(d.chance(0.5) ? Terms{condition, x, y} : Terms{condition, y, x});
}

Term dropout(Draw& d) {
  const Term x = d.operand();
  if (d.opset() < 12) return d.node({x}, {d.maybe("ratio", {0.3})});
  const bool training = d.chance(0.3);
  const Term ratio = d.constant(Tensor::of_reals(DType::Float32, {}, {training ? 0 : 0.3}));
  const Term mode = d.constant(Tensor::of_integers(DType::Bool, {}, {training ? 1 : 0}));
  return d.node(d.chance(0.3) ? Terms{x} : Terms{x, ratio, mode}, {}, d.integer(1, 2));
}

Term cast(Draw& d) {
  const Term x = d.operand({.spread = kSpecial});
  const DType to = d.any_result_dtype();
  const Settings saturate{is_real(to) && bits_of(to) == 8 ? d.maybe("saturate", {0}) : Setting()};
  if (d.op_type() == "CastLike") return d.node({x, d.partner(to, d.shape(0, 1))}, saturate);
  return d.node({x}, {{"to", to}, saturate[0]});
}

Term bit_cast(Draw& d) {
  const Term x = d.operand();
  const DType to = d.any_result_dtype();
  Draw::need(bits_of(to) == bits_of(x.dtype()) && is_integer(to));
  return d.node({x}, {{"to", to}});
}

const Operators kRecipes{
    {"Relu Sigmoid Tanh Neg Abs LeakyRelu", unary, 5},
    {"Erf Exp Sqrt Reciprocal HardSigmoid HardSwish Gelu Elu Softplus Identity Not", unary, 3},
    {"Sign Round Floor Ceil Log Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Softsign Mish Swish "
     "ThresholdedRelu Selu Celu Shrink BitwiseNot IsNaN IsInf",
     unary},
    {"Add Mul", binary, 14},
    {"Sub Div", binary, 6},
    {"Mod And Or Xor BitwiseAnd BitwiseOr BitwiseXor Equal Less LessOrEqual Greater GreaterOrEqual", binary},
    {"Pow", power, 3},
    {"BitShift", bit_shift},
    {"PRelu", prelu, 2},
    {"Min Max Sum Mean", variadic, 2},
    {"Clip", clip, 5},
    {"Where", where, 4},
    {"Dropout", dropout},
    {"Cast", cast, 6},
    {"CastLike", cast},
    {"BitCast", bit_cast},
};

}  // namespace
}  // namespace nodediff::synthesis
