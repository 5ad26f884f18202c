#include <numbers>

#include "engine/ir/elements.h"
#include "engine/support/text.h"
#include "importers/aten/step.h"

namespace nodediff::aten {
namespace {

using Names = std::pair<const char*, const char*>;

constexpr Names kUnary[]{
    {"abs", "Abs"},         {"exp", "Exp"},       {"log", "Log"},
    {"sqrt", "Sqrt"},       {"sin", "Sin"},       {"cos", "Cos"},
    {"tan", "Tan"},         {"asin", "Asin"},     {"acos", "Acos"},
    {"atan", "Atan"},       {"sinh", "Sinh"},     {"cosh", "Cosh"},
    {"tanh", "Tanh"},       {"asinh", "Asinh"},   {"acosh", "Acosh"},
    {"atanh", "Atanh"},     {"erf", "Erf"},       {"sigmoid", "Sigmoid"},
    {"relu", "Relu"},       {"silu", "Swish"},    {"hardswish", "HardSwish"},
    {"mish", "Mish"},       {"sign sgn", "Sign"}, {"reciprocal", "Reciprocal"},
    {"logical_not", "Not"},
};
constexpr Names kRoundings[]{{"floor", "Floor"}, {"ceil", "Ceil"}, {"round.default", "Round"}};
constexpr Names kComparisons[]{
    {"eq", "Equal"}, {"lt", "Less"}, {"le", "LessOrEqual"}, {"gt", "Greater"}, {"ge", "GreaterOrEqual"}};
constexpr Names kLogic[]{
    {"bitwise_and logical_and", "And"}, {"bitwise_or logical_or", "Or"}, {"bitwise_xor logical_xor", "Xor"}};

/// PyTorch computes halves in float32, and does not round a number or a wider operand to them first.
DType working_type(const Step& step) {
  const DType dtype = step.dtype();
  if (!is_half(dtype)) return dtype;
  for (const std::size_t place : {0, 1}) {
    const bool exact = step.is_tensor(place) ? step.tensor(place).dtype == dtype || step.tensor(place).rank() > 0
                                             : round_to(dtype, step.real(place)) == step.real(place);
    if (!exact) return DType::Float32;
  }
  return dtype;
}

Term binary(Step& step, const char* type, DType dtype) {
  return step.node({type}, {step.operand(0, dtype), step.operand(1, dtype)});
}

Term add_or_subtract(Step& step, const char* type) {
  if (step.dtype() == DType::Bool) return binary(step, "Or", DType::Bool);
  if (step.real(2) == 1) return binary(step, type, working_type(step));
  const DType dtype = step.dtype();
  const DType wide = is_half(dtype) ? DType::Float32 : dtype;
  // Some kernels round the factor and the product to a half type, and some do not.
  const Term scaled = step.node({"Mul"}, {step.operand(1, wide), step.operand(2, wide)});
  return step.node({type}, {step.operand(0, dtype), step.cast(scaled, dtype)});
}

Term truncated(Step& step, const Term& x) {
  if (!is_real(x.dtype)) return x;
  return step.node({"Mul"}, {step.node({"Sign"}, {x}), step.node({"Floor"}, {step.node({"Abs"}, {x})})});
}

/// It has the divisor's sign.
Term remainder(Step& step, const Term& a, const Term& b) {
  if (!is_real(a.dtype)) return step.node({"Mod"}, {a, b});
  const Term rest = step.node({"Mod", {{"fmod", 1}}}, {a, b});
  const Term signed_rest = step.node({"Mul"}, {rest, step.node({"Sign"}, {b})});
  const Term opposed = step.node({"Less"}, {signed_rest, step.number(0, a.dtype)}, DType::Bool);
  return step.node({"Where"}, {opposed, step.node({"Add"}, {rest, b}), rest}, a.dtype);
}

Term floored_quotient(Step& step) {
  const DType dtype = is_real(step.dtype()) ? DType::Float64 : step.dtype();
  const Term a = step.operand(0, dtype);
  const Term b = step.operand(1, dtype);
  if (is_real(dtype)) return step.node({"Floor"}, {step.node({"Div"}, {a, b})});
  return step.node({"Div"}, {step.node({"Sub"}, {a, remainder(step, a, b)}), b});
}

Term divide(Step& step) {
  if (step.word(2) == "floor") return floored_quotient(step);
  const Term quotient = binary(step, "Div", working_type(step));
  return step.word(2) == "trunc" ? truncated(step, quotient) : quotient;
}

Term compare(Step& step, const char* type) {
  const DType dtype = step.promoted() == DType::Bool ? DType::Int32 : step.promoted();
  return step.node({type}, {step.operand(0, dtype), step.operand(1, dtype)}, DType::Bool);
}

Term clamp(Step& step) {
  Term x = step.operand(0, step.dtype());
  if (step.has(1)) x = step.node({"Max"}, {x, step.operand(1, x.dtype)});
  return step.has(2) ? step.node({"Min"}, {x, step.operand(2, x.dtype)}) : x;
}

void add(RuleTable& table, std::string_view names, const std::function<Term(Step&)>& rule) {
  add_rule(table, names, [rule](Step& step) { return Terms{rule(step)}; });
}

void add_functions(RuleTable& table) {
  for (const auto& [names, type] : kUnary)
    add(table, names, [type](Step& step) { return step.node({type}, {step.operand(0, step.dtype())}); });
  for (const auto& [names, type] : kRoundings) {
    add(table, names,
        [type](Step& step) { return is_real(step.dtype()) ? step.node({type}, {step.tensor(0)}) : step.tensor(0); });
  }
  add(table, "trunc", [](Step& step) { return truncated(step, step.tensor(0)); });
  add(table, "neg", [](Step& step) {
    const Term x = step.tensor(0);
    return is_real(x.dtype) ? step.node({"Neg"}, {x}) : step.node({"Sub"}, {step.number(0, x.dtype), x});
  });
  add(table, "rsqrt",
      [](Step& step) { return step.node({"Pow"}, {step.operand(0, step.dtype()), step.number(-0.5, step.dtype())}); });
  add(table, "exp2",
      [](Step& step) { return step.node({"Pow"}, {step.number(2, step.dtype()), step.operand(0, step.dtype())}); });
  for (const auto& [name, factor] :
       {std::pair("log2", std::numbers::log2e), std::pair("log10", std::numbers::log10e)}) {
    add(table, name, [factor](Step& step) {
      const DType dtype = is_half(step.dtype()) ? DType::Float32 : step.dtype();
      return step.node({"Mul"}, {step.node({"Log"}, {step.operand(0, dtype)}), step.number(factor, dtype)});
    });
  }
  // These three cancel, so their parts are float64.
  constexpr DType kWide = DType::Float64;
  add(table, "log1p", [](Step& step) {
    return step.node({"Log"}, {step.node({"Add"}, {step.operand(0, kWide), step.number(1, kWide)})});
  });
  add(table, "expm1", [](Step& step) {
    return step.node({"Sub"}, {step.node({"Exp"}, {step.operand(0, kWide)}), step.number(1, kWide)});
  });
  add(table, "erfc", [](Step& step) {
    return step.node({"Sub"}, {step.number(1, kWide), step.node({"Erf"}, {step.operand(0, kWide)})});
  });
  add(table, "gelu", [](Step& step) { return step.node({"Gelu", {{"approximate", step.word(1)}}}, {step.tensor(0)}); });
  for (const auto& [name, type] : {Names("isnan", "IsNaN"), Names("isinf", "IsInf")}) {
    add(table, name, [type](Step& step) {
      const Term x = step.tensor(0);
      return step.node({type}, {is_real(x.dtype) ? x : step.cast(x, DType::Float32)}, DType::Bool);
    });
  }
}

}  // namespace

void add_elementwise_rules(RuleTable& table) {
  add_functions(table);
  add(table, "add", [](Step& step) { return add_or_subtract(step, "Add"); });
  add(table, "sub", [](Step& step) { return add_or_subtract(step, "Sub"); });
  add(table, "mul",
      [](Step& step) { return binary(step, step.dtype() == DType::Bool ? "And" : "Mul", working_type(step)); });
  add(table, "div", divide);
  add(table, "floor_divide", floored_quotient);
  add(table, "pow", [](Step& step) { return binary(step, "Pow", working_type(step)); });
  add(table, "maximum",
      [](Step& step) { return binary(step, step.dtype() == DType::Bool ? "Or" : "Max", step.dtype()); });
  add(table, "minimum",
      [](Step& step) { return binary(step, step.dtype() == DType::Bool ? "And" : "Min", step.dtype()); });
  add(table, "remainder",
      [](Step& step) { return remainder(step, step.operand(0, step.dtype()), step.operand(1, step.dtype())); });
  add(table, "fmod", [](Step& step) {
    return step.node({"Mod", {{"fmod", 1}}}, {step.operand(0, step.dtype()), step.operand(1, step.dtype())});
  });
  for (const auto& [names, type] : kComparisons) add(table, names, [type](Step& step) { return compare(step, type); });
  add(table, "ne", [](Step& step) { return step.node({"Not"}, {compare(step, "Equal")}); });
  for (const auto& [names, type] : kLogic) {
    add(table, names, [type](Step& step) {
      return binary(step, text("{}{}", step.dtype() == DType::Bool ? "" : "Bitwise", type).c_str(), step.dtype());
    });
  }
  add(table, "bitwise_not",
      [](Step& step) { return step.node({step.dtype() == DType::Bool ? "Not" : "BitwiseNot"}, {step.tensor(0)}); });
  add(table, "clamp hardtanh", clamp);
  add(table, "where.self", [](Step& step) {
    const DType dtype = step.dtype();
    return step.node({"Where"}, {step.operand(0, DType::Bool), step.operand(1, dtype), step.operand(2, dtype)}, dtype);
  });
  add(table, "masked_fill", [](Step& step) {
    return step.node({"Where"}, {step.tensor(1), step.operand(2, step.dtype()), step.tensor(0)}, step.dtype());
  });
}

}  // namespace nodediff::aten
