#pragma once

#include "nodediff/op.h"

// Exponentials and logarithms that must keep the digits which Exp, Log and Add would lose.

namespace nodediff::op {

/// exp(x) - 1
struct Expm1 {
  static constexpr std::string_view kName = "Expm1";
  static OpTraits traits() { return {.elementwise = true}; }
  static TensorTypes infer(const Operands& in) { return {in.type(0)}; }
};

/// ln(1 + x)
struct Log1p {
  static constexpr std::string_view kName = "Log1p";
  static OpTraits traits() { return {.elementwise = true}; }
  static TensorTypes infer(const Operands& in) { return {in.type(0)}; }
};

/// y[j] = ln(exp(x[0]) + ... + exp(x[j])) along an axis.
struct LogCumSumExp {
  static constexpr std::string_view kName = "LogCumSumExp";
  std::int64_t axis = 0;

  static TensorTypes infer(const Operands& in) { return {in.type(0)}; }
};

}  // namespace nodediff::op
