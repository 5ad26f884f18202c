#include "engine/ir/ops/elementwise.h"

#include "engine/ir/ops/gated.h"
#include "engine/ir/ops/logarithmic.h"
#include "engine/ir/ops/variants.h"
#include "engine/support/text.h"
#include "importers/onnx/ops/attributes.h"

namespace nodediff::onnx_io {
namespace {

using Unary = op::Unary::Kind;
using Binary = op::Binary::Kind;
using Variadic = op::Variadic::Kind;

/// The rule of an operator without attributes.
struct Plain {
  Plain(Unary kind) : op(op::Unary{kind}) {}
  Plain(Binary kind) : op(op::Binary{kind}) {}
  Plain(Variadic kind) : op(op::Variadic{kind}) {}

  Op operator()(NodeReader& node) const {
    // Before opset 7, `broadcast` without `axis` lines up the last axes, as numpy does.
    const auto* binary = op.get_if<op::Binary>();
    const bool aligned = binary != nullptr && node.opset() < 7 && node.flag("broadcast", false) && node.has("axis");
    if (aligned) return op::AlignedBinary{*binary, node.integer("axis")};
    if (binary != nullptr && node.opset() < 7) node.ignore("axis");
    return op;
  }

  Op op;
};

/// The rule of an activation with the attribute alpha.
struct WithAlpha {
  Unary kind;
  float fallback;
  Op operator()(NodeReader& node) const { return op::Unary{kind, node.real("alpha", fallback)}; }
};

Op read_selu(NodeReader& node) {
  if (node.opset() < 6) return op::Unary{Unary::Selu, node.real("alpha", 1.6732F), node.real("gamma", 1.0507F)};
  return op::Unary{Unary::Selu, node.real("alpha", 1.67326319217681884765625F),
                   node.real("gamma", 1.05070102214813232421875F)};
}

Op read_hard_sigmoid(NodeReader& node) {
  return op::Unary{Unary::HardSigmoid, node.real("alpha", 0.2F), node.real("beta", 0.5F)};
}

Op read_shrink(NodeReader& node) { return op::Unary{Unary::Shrink, node.real("lambd", 0.5F), node.real("bias", 0)}; }

op::Unary read_gelu(NodeReader& node) {
  return op::Unary{node.choice<bool>("approximate", {"none", "tanh"}) ? Unary::GeluTanh : Unary::Gelu};
}

Op read_is_inf(NodeReader& node) {
  return op::Unary{Unary::IsInf, node.flag("detect_negative", true) ? 1.0 : 0.0,
                   node.flag("detect_positive", true) ? 1.0 : 0.0};
}

Op read_mod(NodeReader& node) { return op::Binary{node.flag("fmod", false) ? Binary::FMod : Binary::Mod}; }

Op read_bit_shift(NodeReader& node) {
  require(node.has("direction"), "attribute 'direction' is missing");
  const bool right = node.choice<bool>("direction", {"LEFT", "RIGHT"});
  if (node.opset() >= 28) return op::TotalShift{right};
  return op::Binary{right ? Binary::ShiftRight : Binary::ShiftLeft};
}

Op read_prelu(NodeReader& node) {
  if (node.opset() < 7) return op::AlignedBinary{{Binary::PRelu}};
  return op::Binary{Binary::PRelu};
}

Op read_clip(NodeReader& node) {
  promote_real(node, "min", 1, 11);
  promote_real(node, "max", 2, 11);
  return op::Clip{};
}

const Rules kRules{
    {"Abs", Plain{Unary::Abs}},
    {"Neg", Plain{Unary::Neg}},
    {"Sign", Plain{Unary::Sign}},
    {"Relu", Plain{Unary::Relu}},
    {"Round", Plain{Unary::Round}},
    {"Floor", Plain{Unary::Floor}},
    {"Ceil", Plain{Unary::Ceil}},
    {"Reciprocal", Plain{Unary::Reciprocal}},
    {"Sqrt", Plain{Unary::Sqrt}},
    {"Exp", Plain{Unary::Exp}},
    {"Log", Plain{Unary::Log}},
    {"Sin", Plain{Unary::Sin}},
    {"Cos", Plain{Unary::Cos}},
    {"Tan", Plain{Unary::Tan}},
    {"Asin", Plain{Unary::Asin}},
    {"Acos", Plain{Unary::Acos}},
    {"Atan", Plain{Unary::Atan}},
    {"Sinh", Plain{Unary::Sinh}},
    {"Cosh", Plain{Unary::Cosh}},
    {"Tanh", Plain{Unary::Tanh}},
    {"Asinh", Plain{Unary::Asinh}},
    {"Acosh", Plain{Unary::Acosh}},
    {"Atanh", Plain{Unary::Atanh}},
    {"Erf", Plain{Unary::Erf}},
    {"Sigmoid", Plain{Unary::Sigmoid}},
    {"Softplus", Plain{Unary::Softplus}},
    {"Softsign", Plain{Unary::Softsign}},
    {"Mish", Plain{Unary::Mish}},
    {"HardSwish", Plain{Unary::HardSwish}},
    {"Not", Plain{Unary::Not}},
    {"BitwiseNot", Plain{Unary::BitwiseNot}},
    {"IsNaN", Plain{Unary::IsNaN}},
    {"Add", Plain{Binary::Add}},
    {"Sub", Plain{Binary::Sub}},
    {"Mul", Plain{Binary::Mul}},
    {"Div", Plain{Binary::Div}},
    {"Pow", Plain{Binary::Pow}},
    {"And", Plain{Binary::And}},
    {"Or", Plain{Binary::Or}},
    {"Xor", Plain{Binary::Xor}},
    {"BitwiseAnd", Plain{Binary::BitwiseAnd}},
    {"BitwiseOr", Plain{Binary::BitwiseOr}},
    {"BitwiseXor", Plain{Binary::BitwiseXor}},
    {"Equal", Plain{Binary::Equal}},
    {"Less", Plain{Binary::Less}},
    {"LessOrEqual", Plain{Binary::LessOrEqual}},
    {"Greater", Plain{Binary::Greater}},
    {"GreaterOrEqual", Plain{Binary::GreaterOrEqual}},
    {"Min", Plain{Variadic::Min}},
    {"Max", Plain{Variadic::Max}},
    {"Sum", Plain{Variadic::Sum}},
    {"Mean", Plain{Variadic::Mean}},
    {"Swish", WithAlpha{Unary::Swish, 1}},
    {"LeakyRelu", WithAlpha{Unary::LeakyRelu, 0.01F}},
    {"ThresholdedRelu", WithAlpha{Unary::ThresholdedRelu, 1}},
    {"Elu", WithAlpha{Unary::Elu, 1}},
    {"Celu", WithAlpha{Unary::Celu, 1}},
    {"Selu", read_selu},
    {"HardSigmoid", read_hard_sigmoid},
    {"Shrink", read_shrink},
    {"Gelu", read_gelu},
    {"GeGLU", [](NodeReader& node) { return op::Gated{read_gelu(node)}; }},
    {"SwiGLU", [](NodeReader& node) { return op::Gated{{Unary::Swish, node.real("alpha", 1)}}; }},
    {"Expm1", [](NodeReader&) { return op::Expm1{}; }},
    {"Log1p", [](NodeReader&) { return op::Log1p{}; }},
    {"IsInf", read_is_inf},
    {"Mod", read_mod},
    {"BitShift", read_bit_shift},
    {"PRelu", read_prelu},
    {"Clip", read_clip},
    {"Where", [](NodeReader&) { return op::Where{}; }},
};

}  // namespace
}  // namespace nodediff::onnx_io
