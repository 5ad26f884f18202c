#pragma once

#include "nodediff/op.h"

namespace nodediff::op {

/// A function of one element. The predicates give Bool; the rest keep the type.
struct Unary {
  static constexpr std::string_view kName = "Unary";
  enum class Kind {
    Abs,
    Neg,
    Sign,
    Relu,
    Round,
    Floor,
    Ceil,
    Reciprocal,
    Sqrt,
    Exp,
    Log,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Sigmoid,
    Softplus,
    Softsign,
    Mish,
    Gelu,
    GeluTanh,
    HardSwish,
    /// clamp(alpha x + beta, 0, 1)
    HardSigmoid,
    /// x sigmoid(alpha x)
    Swish,
    /// x < 0 ? alpha x : x
    LeakyRelu,
    /// x > alpha ? x : 0
    ThresholdedRelu,
    /// x < 0 ? alpha (exp(x) - 1) : x
    Elu,
    /// beta Elu(x)
    Selu,
    /// max(0, x) + min(0, alpha (exp(x / alpha) - 1))
    Celu,
    /// x < -alpha ? x + beta : x > alpha ? x - beta : 0
    Shrink,
    Not,
    BitwiseNot,
    IsNaN,
    /// Finds -infinity if alpha is not 0, and +infinity if beta is not 0.
    IsInf,
  };
  Kind kind = Kind::Abs;
  double alpha = 0;
  double beta = 0;

  OpTraits traits() const;
  TensorTypes infer(const Operands& in) const;
};

/// A function of two inputs that broadcast. They have one type, except for Pow's exponent. Comparisons give Bool.
struct Binary {
  static constexpr std::string_view kName = "Binary";
  enum class Kind {
    Add,
    Sub,
    Mul,
    /// Integers truncate. Their quotient and remainders by zero are left open.
    Div,
    /// The remainder with the sign of the divisor.
    Mod,
    /// The remainder with the sign of the dividend.
    FMod,
    Pow,
    /// a < 0 ? a b : a
    PRelu,
    And,
    Or,
    Xor,
    BitwiseAnd,
    BitwiseOr,
    BitwiseXor,
    ShiftLeft,
    ShiftRight,
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
  };
  Kind kind = Kind::Add;

  bool compares() const { return kind >= Kind::Equal; }
  OpTraits traits() const {
    return {.elementwise = true, .decider = compares() || kind == Kind::Mod || kind == Kind::FMod};
  }
  TensorTypes infer(const Operands& in) const;
};

/// A function of one or more inputs that broadcast. Min and Max hand on NaN.
struct Variadic {
  static constexpr std::string_view kName = "Variadic";
  enum class Kind { Min, Max, Sum, Mean };
  Kind kind = Kind::Sum;

  static OpTraits traits() { return {.elementwise = true}; }
  static TensorTypes infer(const Operands& in);
};

/// min(max(x, low), high). Inputs: X, optional low, optional high. A bound has one element, of X's type or float32.
struct Clip {
  static constexpr std::string_view kName = "Clip";
  static OpTraits traits() { return {.elementwise = true}; }
  static TensorTypes infer(const Operands& in);
};

/// Inputs: condition, X, Y, which all broadcast.
struct Where {
  static constexpr std::string_view kName = "Where";
  static OpTraits traits() { return {.elementwise = true}; }
  static TensorTypes infer(const Operands& in);
};

/// Inputs: X, optional ratio, optional training mode. Outputs: Y and a mask. Unless it `drops`, Y is X.
struct Dropout {
  static constexpr std::string_view kName = "Dropout";
  /// Before opset 10 the mask has X's type.
  bool bool_mask = true;
  /// Before opset 12 the text does not say what the mask holds in inference.
  bool defines_mask = true;

  static bool drops(const Operands& in);
  static OpTraits traits() { return {.elementwise = true, .moves = true}; }
  TensorTypes infer(const Operands& in) const;
};

}  // namespace nodediff::op
