#pragma once

#include "engine/ir/ops/elementwise.h"
#include "executors/cuda/kernels/base.h"

// Each has one item per output element.

namespace nodediff::cuda {

struct Unary {
  static constexpr const char* kName = "unary";
  using Kind = op::Unary::Kind;
  Kind kind;
  float alpha;
  float beta;
  Ref x;
  Ref y;

  NODEDIFF_DEVICE static float sigmoid(float v) {
    const float small = expf(-fabsf(v));
    return (v < 0 ? small : 1) / (1 + small);
  }
  NODEDIFF_DEVICE static float softplus(float v) { return larger(v, 0) + log1pf(expf(-fabsf(v))); }
  NODEDIFF_DEVICE static float unit_clamp(float v) { return smaller(larger(v, 0), 1); }

  NODEDIFF_DEVICE float of_float(float v) const {
    // clang-format off
    switch (kind) {
      case Kind::Abs: return fabsf(v);
      case Kind::Neg: return -v;
      case Kind::Sign: return v > 0 ? 1 : v < 0 ? -1 : v;
      case Kind::Relu: return larger(v, 0);
      case Kind::Round: return rintf(v);
      case Kind::Floor: return floorf(v);
      case Kind::Ceil: return ceilf(v);
      case Kind::Reciprocal: return 1 / v;
      case Kind::Sqrt: return sqrtf(v);
      case Kind::Exp: return expf(v);
      case Kind::Log: return logf(v);
      case Kind::Sin: return sinf(v);
      case Kind::Cos: return cosf(v);
      case Kind::Tan: return tanf(v);
      case Kind::Asin: return asinf(v);
      case Kind::Acos: return acosf(v);
      case Kind::Atan: return atanf(v);
      case Kind::Sinh: return sinhf(v);
      case Kind::Cosh: return coshf(v);
      case Kind::Tanh: return tanhf(v);
      case Kind::Asinh: return asinhf(v);
      case Kind::Acosh: return acoshf(v);
      case Kind::Atanh: return atanhf(v);
      case Kind::Erf: return erff(v);
      case Kind::Sigmoid: return sigmoid(v);
      case Kind::Softplus: return softplus(v);
      case Kind::Softsign: return v / (1 + fabsf(v));
      case Kind::Mish: return v * tanhf(softplus(v));
      case Kind::Gelu: return 0.5F * v * (1 + erff(v * 0.70710678F));
      case Kind::GeluTanh: return 0.5F * v * (1 + tanhf(0.79788456F * (v + 0.044715F * v * v * v)));
      case Kind::HardSwish: return v * unit_clamp(v / 6 + 0.5F);
      case Kind::HardSigmoid: return unit_clamp(alpha * v + beta);
      case Kind::Swish: return v * sigmoid(alpha * v);
      case Kind::LeakyRelu: return v < 0 ? alpha * v : v;
      case Kind::ThresholdedRelu: return v > alpha ? v : 0;
      case Kind::Elu: return v < 0 ? alpha * expm1f(v) : v;
      case Kind::Selu: return beta * (v < 0 ? alpha * expm1f(v) : v);
      case Kind::Celu: return larger(v, 0) + smaller(alpha * expm1f(v / alpha), 0);
      case Kind::Shrink: return v < -alpha ? v + beta : v > alpha ? v - beta : 0;
      case Kind::IsNaN: return is_nan(v);
      case Kind::IsInf: return (alpha != 0 && v == -INFINITY) || (beta != 0 && v == INFINITY);
      default: return NAN;
    }
    // clang-format on
  }

  NODEDIFF_DEVICE std::uint64_t of_integer(std::int64_t v) const {
    const bool negative = integer_less(x.dtype, v, 0);
    const std::uint64_t bits = v;
    // clang-format off
    switch (kind) {
      case Kind::Abs: return negative ? 0 - bits : bits;
      case Kind::Neg: return 0 - bits;
      case Kind::Sign: return negative ? -1 : v != 0;
      case Kind::Relu: return negative ? 0 : bits;
      case Kind::Not: return v == 0;
      default: return ~bits;
    }
    // clang-format on
  }

  NODEDIFF_DEVICE void operator()(Index i) const {
    if (!x.is_float()) return store_bits(y, i, of_integer(load_integer(x, i)));
    const float result = of_float(load_float(x, i));
    y.is_float() ? store_float(y, i, result) : store_bits(y, i, result != 0);
  }
};

struct Binary {
  static constexpr const char* kName = "binary";
  using Kind = op::Binary::Kind;
  Kind kind;
  Ref a;
  Ref b;
  Ref y;
  Walk walk;

  NODEDIFF_DEVICE float of_floats(float u, float v) const {
    // clang-format off
    switch (kind) {
      case Kind::Add: return u + v;
      case Kind::Sub: return u - v;
      case Kind::Mul: return u * v;
      case Kind::Div: return u / v;
      case Kind::Pow: return powf(u, v);
      case Kind::PRelu: return u < 0 ? u * v : u;
      case Kind::Equal: return u == v;
      case Kind::Less: return u < v;
      case Kind::LessOrEqual: return u <= v;
      case Kind::Greater: return u > v;
      case Kind::GreaterOrEqual: return u >= v;
      default: break;
    }
    // clang-format on
    const float rest = fmodf(u, v);
    return kind == Kind::Mod && rest != 0 && (rest < 0) != (v < 0) ? rest + v : rest;
  }

  NODEDIFF_DEVICE std::uint64_t divide(std::int64_t u, std::int64_t v) const {
    const std::uint64_t left = u;
    const std::uint64_t right = v;
    if (v == 0) return 0;
    if (!has_sign(a.dtype)) return kind == Kind::Div ? left / right : left % right;
    if (v == -1) return kind == Kind::Div ? 0 - left : 0;
    if (kind == Kind::Div) return u / v;
    const std::int64_t rest = u % v;
    return kind == Kind::Mod && rest != 0 && (rest < 0) != (v < 0) ? rest + v : rest;
  }

  NODEDIFF_DEVICE std::uint64_t power(std::int64_t base, std::int64_t exponent) const {
    if (integer_less(b.dtype, exponent, 0) && base != 1 && base != -1) return 0;
    std::uint64_t result = 1;
    std::uint64_t square = base;
    for (std::uint64_t rest = exponent; rest != 0; rest >>= 1U, square *= square) {
      if ((rest & 1U) != 0) result *= square;
    }
    return result;
  }

  /// CUDA's `pow` may be two units in the last place off, and 2^11 would be truncated to 2047.
  NODEDIFF_DEVICE static double snap_to_whole(double estimate) {
    return fabs(estimate - rint(estimate)) <= fabs(estimate) * 0x1p-50 ? rint(estimate) : estimate;
  }

  NODEDIFF_DEVICE void store_real_power(Index i, const Walk::Offsets& at) const {
    const double exponent = load_number(b, at.b);
    const double estimate = pow(load_number(a, at.a), exponent);
    const double limit = ldexp(1.0, 8 * y.width - (has_sign(y.dtype) ? 1 : 0));
    if (exponent >= 0 && exponent < 64 && exponent == rint(exponent) && fabs(estimate) < limit * (1 - 0x1p-50))
      return store_bits(y, i, power(load_integer(a, at.a), static_cast<std::int64_t>(exponent)));
    store_truncated(y, i, snap_to_whole(estimate));
  }

  NODEDIFF_DEVICE std::uint64_t of_integers(std::int64_t u, std::int64_t v) const {
    const std::uint64_t left = u;
    const std::uint64_t right = v;
    // clang-format off
    switch (kind) {
      case Kind::Add: return left + right;
      case Kind::Sub: return left - right;
      case Kind::Mul: return left * right;
      case Kind::Pow: return power(u, v);
      case Kind::PRelu: return integer_less(a.dtype, u, 0) ? left * right : left;
      case Kind::And: case Kind::BitwiseAnd: return left & right;
      case Kind::Or: case Kind::BitwiseOr: return left | right;
      case Kind::Xor: case Kind::BitwiseXor: return left ^ right;
      case Kind::ShiftLeft: return right < 64 ? left << right : 0;
      case Kind::ShiftRight: return right < 64 ? left >> right : 0;
      case Kind::Equal: return u == v;
      case Kind::Less: return integer_less(a.dtype, u, v);
      case Kind::LessOrEqual: return !integer_less(a.dtype, v, u);
      case Kind::Greater: return integer_less(a.dtype, v, u);
      case Kind::GreaterOrEqual: return !integer_less(a.dtype, u, v);
      default: return divide(u, v);
    }
    // clang-format on
  }

  NODEDIFF_DEVICE void operator()(Index i) const {
    const Walk::Offsets at = walk(i);
    // Only Pow mixes types.
    if (a.is_float()) {
      const float v = b.is_float() ? load_float(b, at.b) : static_cast<float>(load_number(b, at.b));
      const float result = of_floats(load_float(a, at.a), v);
      y.is_float() ? store_float(y, i, result) : store_bits(y, i, result != 0);
    } else if (b.is_float()) {
      store_real_power(i, at);
    } else {
      store_bits(y, i, of_integers(load_integer(a, at.a), load_integer(b, at.b)));
    }
  }
};

/// One step of Min, Max, Sum or Mean. `y` may be `a`.
struct Accumulate {
  static constexpr const char* kName = "accumulate";
  using Kind = op::Variadic::Kind;
  Kind kind;
  Ref a;
  Ref b;
  Ref y;
  Walk walk;
  float divisor;

  NODEDIFF_DEVICE void operator()(Index i) const {
    const Walk::Offsets at = walk(i);
    if (a.is_float()) {
      const float u = load_float(a, at.a);
      const float v = load_float(b, at.b);
      store_float(y, i, kind == Kind::Min ? smaller(u, v) : kind == Kind::Max ? larger(u, v) : (u + v) / divisor);
    } else {
      const std::int64_t u = load_integer(a, at.a);
      const std::int64_t v = load_integer(b, at.b);
      store_bits(y, i, integer_less(a.dtype, u, v) == (kind == Kind::Min) ? u : v);
    }
  }
};

struct Clip {
  static constexpr const char* kName = "clip";
  Ref x;
  /// Either may be absent.
  Ref low;
  Ref high;
  Ref y;

  NODEDIFF_DEVICE void operator()(Index i) const {
    if (x.is_float()) {
      float v = load_float(x, i);
      if (low) v = larger(v, load_float(low, 0));
      if (high) v = smaller(v, load_float(high, 0));
      store_float(y, i, v);
    } else {
      std::int64_t v = load_integer(x, i);
      if (low && integer_less(x.dtype, v, load_integer(low, 0))) v = load_integer(low, 0);
      if (high && integer_less(x.dtype, load_integer(high, 0), v)) v = load_integer(high, 0);
      store_bits(y, i, v);
    }
  }
};

struct Select {
  static constexpr const char* kName = "select";
  Ref condition;
  Ref if_true;
  Ref if_false;
  Ref y;
  Walk walk;

  NODEDIFF_DEVICE void operator()(Index i) const {
    const Walk::Offsets at = walk(i);
    store_bits(y, i, load_bits(condition, at.a) != 0 ? load_bits(if_true, at.b) : load_bits(if_false, at.c));
  }
};

struct Cast {
  static constexpr const char* kName = "cast";
  Ref x;
  Ref y;

  /// Rounds to the neighbour with an odd last bit, so that rounding again to a half type is as rounding once.
  NODEDIFF_DEVICE static float round_to_odd(double value) {
    const auto nearest = static_cast<float>(value);
    const auto bits = bits_as<std::uint32_t>(nearest);
    if (nearest == value || !is_finite(nearest) || (bits & 1U) != 0) return nearest;
    return bits_as<float>(fabsf(nearest) > fabs(value) ? bits - 1 : bits + 1);
  }

  NODEDIFF_DEVICE void operator()(Index i) const {
    const bool from_real = x.is_float() || x.dtype == DType::Float64;
    if (y.dtype == DType::Bool) {
      store_bits(y, i, load_number(x, i) != 0);
    } else if (y.dtype == DType::Float64) {
      y.at<double>(i) = load_number(x, i);
    } else if (y.dtype == DType::Float32) {
      y.at<float>(i) = x.dtype == DType::Int64    ? static_cast<float>(x.at<std::int64_t>(i))
                       : x.dtype == DType::UInt64 ? static_cast<float>(x.at<std::uint64_t>(i))
                                                  : static_cast<float>(load_number(x, i));
    } else if (y.is_float()) {
      store_float(y, i, round_to_odd(load_number(x, i)));
    } else {
      from_real ? store_truncated(y, i, load_number(x, i)) : store_bits(y, i, load_integer(x, i));
    }
  }
};

struct Range {
  static constexpr const char* kName = "range";
  Ref start;
  Ref delta;
  Ref y;

  NODEDIFF_DEVICE void operator()(Index i) const {
    if (y.is_float()) return store_float(y, i, fmaf(static_cast<float>(i), load_float(delta, 0), load_float(start, 0)));
    store_bits(y, i, load_bits(start, 0) + i * load_bits(delta, 0));
  }
};

}  // namespace nodediff::cuda
