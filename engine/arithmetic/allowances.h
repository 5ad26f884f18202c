#pragma once

#include <string_view>

#include "engine/evaluate/format.h"
#include "nodediff/executor.h"

namespace nodediff {

/// An approximation that loses precision, which a user may accept and an executor may declare.
struct Allowance {
  /// For --allow, a config, the protocol and `Finding::allow`.
  std::string_view name;
  bool Arithmetic::* flag;
  /// What a finding says that it matches.
  std::string_view words;
  /// The format that it lets operands take, if any.
  Format format = Format::None;

  Arithmetic arithmetic() const {
    Arithmetic only;
    only.*flag = true;
    return only;
  }
};

inline constexpr Allowance kAllowances[]{
    {"tf32", &Arithmetic::tf32, "TF32 arithmetic", Format::Tf32},
    {"f16", &Arithmetic::f16, "float16 arithmetic", Format::Float16},
    {"bf16", &Arithmetic::bf16, "bfloat16 arithmetic", Format::BFloat16},
    {"f16-accumulate", &Arithmetic::f16_accumulate, "float16 accumulation"},
    {"fp8-accumulate", &Arithmetic::fp8_accumulate, "the short sums of float8 tensor cores"},
    {"truncating", &Arithmetic::truncating, "sums that round toward zero"},
    {"flush", &Arithmetic::flush, "float16 subnormals flushed to zero"},
    {"gelu-tanh", &Arithmetic::gelu_tanh, "the other form of GELU (tanh for erf, or erf for tanh)"},
    {"fast-math", &Arithmetic::fast_math, "an approximate elementary function"},
    {"int8-activations", &Arithmetic::int8_activations,
     "activations quantised to int8 for a product with quantised weights"},
};

/// Null for a name that is none of them.
inline const Allowance* find_allowance(std::string_view name) {
  for (const Allowance& allowance : kAllowances) {
    if (allowance.name == name) return &allowance;
  }
  return nullptr;
}

}  // namespace nodediff
