#include <array>
#include <cmath>
#include <numbers>

#include "engine/support/text.h"
#include "executors/cpu/kernels/budgets.h"
#include "executors/cpu/kernels/ranking.h"
#include "executors/cpu/kernels/strided.h"
#include "executors/cpu/kernels/vector_math.h"

namespace nodediff::cpu {
namespace {

using Kind = op::Unary::Kind;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); }

using Function = double (*)(double x, double alpha, double beta);

Function function_of(Kind kind) {
  switch (kind) {
    using enum Kind;
      // clang-format off
    case Abs: return [](double x, double, double) { return std::fabs(x); };
    case Neg: return [](double x, double, double) { return -x; };
    case Sign: return [](double x, double, double) { return x > 0 ? 1 : x < 0 ? -1 : x; };
    case Relu: return [](double x, double, double) { return x < 0 ? 0 : x; };
    case Round: return [](double x, double, double) { return std::nearbyint(x); };
    case Floor: return [](double x, double, double) { return std::floor(x); };
    case Ceil: return [](double x, double, double) { return std::ceil(x); };
    case Reciprocal: return [](double x, double, double) { return 1 / x; };
    case Sqrt: return [](double x, double, double) { return std::sqrt(x); };
    case Exp: return [](double x, double, double) { return std::exp(x); };
    case Log: return [](double x, double, double) { return std::log(x); };
    case Sin: return [](double x, double, double) { return std::sin(x); };
    case Cos: return [](double x, double, double) { return std::cos(x); };
    case Tan: return [](double x, double, double) { return std::tan(x); };
    case Asin: return [](double x, double, double) { return std::asin(x); };
    case Acos: return [](double x, double, double) { return std::acos(x); };
    case Atan: return [](double x, double, double) { return std::atan(x); };
    case Sinh: return [](double x, double, double) { return std::sinh(x); };
    case Cosh: return [](double x, double, double) { return std::cosh(x); };
    case Tanh: return [](double x, double, double) { return std::tanh(x); };
    case Asinh: return [](double x, double, double) { return std::asinh(x); };
    case Acosh: return [](double x, double, double) { return std::acosh(x); };
    case Atanh: return [](double x, double, double) { return std::atanh(x); };
    case Erf: return [](double x, double, double) { return std::erf(x); };
    case Sigmoid: return [](double x, double, double) { return sigmoid(x); };
    case Softplus: return [](double x, double, double) { return softplus(x); };
    case Softsign: return [](double x, double, double) { return x / (1 + std::fabs(x)); };
    case Mish: return [](double x, double, double) { return x * std::tanh(softplus(x)); };
    case Gelu: return [](double x, double, double) { return x * (std::erfc(-x / std::numbers::sqrt2) / 2); };
    case GeluTanh: return [](double x, double, double) {
      return x * sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
    };
    case HardSwish: return [](double x, double, double) { return x * std::clamp((x + 3) / 6, 0.0, 1.0); };
    case HardSigmoid: return [](double x, double a, double b) { return std::clamp(a * x + b, 0.0, 1.0); };
    case Swish: return [](double x, double a, double) { return x * sigmoid(a * x); };
    case LeakyRelu: return [](double x, double a, double) { return x < 0 ? a * x : x; };
    case ThresholdedRelu: return [](double x, double a, double) { return x > a ? x : 0; };
    case Elu: return [](double x, double a, double) { return x < 0 ? a * std::expm1(x) : x; };
    case Selu: return [](double x, double a, double b) { return b * (x < 0 ? a * std::expm1(x) : x); };
    case Celu: return [](double x, double a, double) { return x < 0 ? a * std::expm1(x / a) : x; };
    case Shrink: return [](double x, double a, double b) { return x < -a ? x + b : x > a ? x - b : 0; };
    case IsNaN: return [](double x, double, double) { return std::isnan(x) ? 1.0 : 0.0; };
    case IsInf: return [](double x, double a, double b) { return !std::isinf(x) ? 0 : x < 0 ? a : b; };
    default: unsupported("this operator is not defined on real numbers");
      // clang-format on
  }
}

/// scale = relative |y| + floor + (|x| or varying(x, y, op)). All zero means exact.
struct Scale {
  double relative = 0;
  double floor = 0;
  bool of_input = false;
  double (*varying)(double x, double y, const op::Unary& op) = nullptr;
};

Scale scale_of(const op::Unary& op) {
  switch (op.kind) {
    using enum Kind;
    case Reciprocal:
    case Sqrt:
    case Softsign:
    case LeakyRelu:
    case Shrink:
    case Asin:
    case Atan:
      return {.relative = 1};
    // Polynomials and rational functions are fitted to an absolute error.
    case Sigmoid:
    case Sin:
    case Cos:
      return {.floor = 1};
    // The usual quotient of two polynomials rounds 13 times. All large arguments are clamped to one, so they share what
    // those errors happen to add up to there.
    case Tanh:
      return {.floor = 1.5};
    // The usual formula, Abramowitz and Stegun's 7.1.26, is 1 - p(t) exp(-x^2) with t = 1 / (1 + a x). Near 0 it is off
    // by 2.5 u itself, by 5 u from the roundings of t, as p's slope is 3.4, and by 6 u from the other operations.
    case Erf:
      return {.floor = 1.75};
    case HardSigmoid:
      return {.floor = std::max(1.0, std::fabs(op.beta))};
    // Where these cross zero, a kernel takes the logarithm of a rounded number near 1, or subtracts from pi / 2.
    case Log:
    case Acos:
    case Asinh:
    case Acosh:
    case Atanh:
      return {.relative = 1, .floor = 1};
    // An absolute error of u in the reduced argument, times the derivative.
    case Tan:
      return {.varying = [](double, double y, const op::Unary&) { return 1 + y * y; }};
    // As 2^(x log2 e), the rounding of the product grows with x.
    case Exp:
      return {.varying = [](double x, double y, const op::Unary&) { return y > 0 ? y * (1 + std::fabs(x) / 4) : 0; }};
    case Sinh:
    case Cosh:
      return {.varying = [](double x, double y, const op::Unary&) {
        return std::max(std::fabs(y), 1.0) * (1 + std::fabs(x) / 4);
      }};
    // x times a gate with an absolute error.
    case Gelu:
    case GeluTanh:
    case HardSwish:
    case Swish:
    case Mish:
      return {.of_input = true};
    // exp(x) - 1 and log(1 + exp(x)) keep the absolute error of a number near 1.
    case Softplus:
      return {.relative = 1, .floor = 1};
    case Elu:
    case Celu:
    case Selu:
      return {.varying = [](double, double y, const op::Unary& op) {
        return std::max(std::fabs(y), std::fabs(op.kind == Selu ? op.alpha * op.beta : op.alpha));
      }};
    default:
      return {};
  }
}

void on_reals(const op::Unary& op, Call& call) {
  const Tensor& x = call.tensor(0);
  const Tensor& y = call.output();
  const Scale scale = is_real(y.dtype()) ? scale_of(op) : Scale{};
  call.budget() = {.relative = scale.relative, .floor = scale.floor};
  const Tensor scales = scale.of_input || scale.varying != nullptr ? make_scales(call) : Tensor();
  const bool quick = x.declared() != DType::Float64;
  // The function bodies that define these two hold their constants in float32, whatever the input's type.
  const bool coarse = !quick && (op.kind == Kind::HardSwish || op.kind == Kind::GeluTanh);
  map_chunks(x, y, [&](std::int64_t begin, std::span<double> values) {
    if (!quick || !apply_quickly(op, values)) apply_plainly(op, values);
    if (!scales) return;
    std::array<double, kChunk> inputs;
    const std::span chunk(inputs.data(), values.size());
    read_reals(x, begin, chunk);
    if (scale.of_input) {
      apply_quickly({Kind::Abs}, chunk);
    } else {
      for (std::size_t i = 0; i < chunk.size(); ++i) chunk[i] = scale.varying(chunk[i], values[i], op);
    }
    if (coarse) scale_and_shift(chunk, units_of(DType::Float32, DType::Float64) / kSigmas, 0);
    write_scales(scales, begin, chunk);
  });
}

std::int64_t on_integer(Kind kind, std::int64_t x, bool has_sign) {
  const bool negative = has_sign && x < 0;
  const auto negated = static_cast<std::int64_t>(-static_cast<std::uint64_t>(x));
  switch (kind) {
    using enum Kind;
    case Abs:
      return negative ? negated : x;
    case Neg:
      return negated;
    case Sign:
      return negative ? -1 : x != 0 ? 1 : 0;
    case Relu:
      return negative ? 0 : x;
    case Not:
      return x == 0 ? 1 : 0;
    default:
      return ~x;
  }
}

void on_integers(const op::Unary& op, Call& call) {
  const bool has_sign = is_signed(call.dtype(0));
  map_chunks<std::int64_t>(call.tensor(0), call.output(), [&](std::int64_t /*begin*/, std::span<std::int64_t> values) {
    for (std::int64_t& value : values) value = on_integer(op.kind, value, has_sign);
  });
}

/// Erf and Shrink also take integers. The specification does not say how a result that is none becomes one.
void through_reals(const op::Unary& op, Call& call) {
  Reals values = call.tensor(0).to_reals();
  apply_plainly(op, values);
  const Tensor& y = call.output();
  write_reals(y, 0, values);
  leave_open_where(call, 0,
                   [&](std::int64_t i) { return real_at(y, i) != values[i] || std::fabs(values[i]) > 0x1p53; });
}

void unary(const op::Unary& op, Call& call) {
  const Tensor& x = call.tensor(0);
  if (!is_real(x.dtype()))
    return op.kind == Kind::Erf || op.kind == Kind::Shrink ? through_reals(op, call) : on_integers(op, call);
  if (!op.traits().discretises) {
    on_reals(op, call);
    // The specification gives NaN no sign: numpy hands it on and PyTorch says 0.
    if (op.kind == Kind::Sign) leave_nan_open(call);
    return;
  }
  const Function round = function_of(op.kind);
  call.discretise(
      0, [&](std::int64_t i) { return Unrounded{real_at(x, i)}; },
      [&](std::int64_t, double value) { return round(value, 0, 0); });
}

const Kernels kKernels{kernel(unary, true)};

}  // namespace

void apply_plainly(const op::Unary& op, std::span<double> values) {
  const Function function = function_of(op.kind);
  for (double& x : values) x = function(x, op.alpha, op.beta);
}

}  // namespace nodediff::cpu
