#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "engine/support/parallel.h"
#include "engine/support/random.h"
#include "executors/cpu/kernels/vector_math.h"

namespace nodediff::cpu {
namespace {

constexpr std::size_t kLanes = 8;

template <std::size_t N>
[[gnu::always_inline]] inline double polynomial(const std::array<double, N>& coefficients, double x) {
  double sum = coefficients[N - 1];
#pragma GCC unroll 32
  for (std::size_t i = 2; i <= N; ++i) sum = sum * x + coefficients[N - i];
  return sum;
}

/// exp(x) = power (1 + rest), where `rest` is accurate near 0.
struct Exponential {
  double power;
  double rest;
};

[[gnu::always_inline]] inline Exponential split_exp(double x) {
  constexpr double kAligner = 0x1.8p52 + 1023;
  constexpr std::array<double, 10> kTaylor{1.0,       1.0 / 2,    1.0 / 6,     1.0 / 24,     1.0 / 120,
                                           1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880, 1.0 / 3628800};
  // At these ends the exponent's bits spell 0 and infinity.
  x = x < -709.2 ? -709.2 : x;
  x = x > 709.9 ? 709.9 : x;
  const double aligned = x * std::numbers::log2e + kAligner;
  const double reduced = x - (aligned - kAligner) * std::numbers::ln2;
  return {std::bit_cast<double>(std::bit_cast<std::uint64_t>(aligned) << 52U), reduced * polynomial(kTaylor, reduced)};
}

[[gnu::always_inline]] inline double quick_exp(double x) {
  const auto [power, rest] = split_exp(x);
  return power * (1 + rest);
}

[[gnu::always_inline]] inline double quick_sigmoid(double x) { return 1 / (1 + quick_exp(-x)); }

[[gnu::always_inline]] inline double quick_tanh(double x) {
  const auto [power, rest] = split_exp(-2 * std::fabs(x));
  const double less_one = power * rest + (power - 1);
  return std::copysign(less_one / (2 + less_one), x);
}

/// erfc(x) = t exp(-x^2) P(s) for x >= 0, with t = kErfcKnee / (kErfcKnee + x) and s = kErfcSlope (t - 1) + 1.
constexpr double kErfcKnee = 3.75;
constexpr double kErfcSlope = 2.5;
using ErfcSeries = std::array<double, 16>;

/// P by interpolation at Chebyshev's nodes, which cover x from 0 to 15.
ErfcSeries fit_erfc() {
  constexpr std::size_t kTerms = ErfcSeries().size();
  ErfcSeries nodes{};
  ErfcSeries series{};
  for (std::size_t i = 0; i < kTerms; ++i) {
    nodes[i] = std::cos(std::numbers::pi * (static_cast<double>(i) + 0.5) / kTerms);
    const double t = (nodes[i] - 1) / kErfcSlope + 1;
    const double x = kErfcKnee / t - kErfcKnee;
    series[i] = std::erfc(x) * std::exp(x * x) / t;
  }
  // Newton's divided differences, then his form multiplied out.
  for (std::size_t order = 1; order < kTerms; ++order) {
    for (std::size_t i = kTerms - 1; i >= order; --i)
      series[i] = (series[i] - series[i - 1]) / (nodes[i] - nodes[i - order]);
  }
  for (std::size_t order = kTerms - 1; order-- > 0;) {
    for (std::size_t i = order; i + 1 < kTerms; ++i) series[i] -= nodes[order] * series[i + 1];
  }
  return series;
}

const ErfcSeries kErfcSeries = fit_erfc();

[[gnu::always_inline]] inline double quick_erfc(const ErfcSeries& series, double magnitude) {
  const double t = kErfcKnee / (kErfcKnee + magnitude);
  return t * quick_exp(-magnitude * magnitude) * polynomial(series, kErfcSlope * (t - 1) + 1);
}

[[gnu::always_inline]] inline double quick_erf(const ErfcSeries& series, double x) {
  constexpr std::array<double, 6> kTaylor{1.0, -1.0 / 3, 1.0 / 10, -1.0 / 42, 1.0 / 216, -1.0 / 1320};
  const double near_zero = 2 * std::numbers::inv_sqrtpi * x * polynomial(kTaylor, x * x);
  const double elsewhere = std::copysign(1 - quick_erfc(series, std::fabs(x)), x);
  return std::fabs(x) < 0.2 ? near_zero : elsewhere;
}

/// Up to here, the first two parts of pi times a count of half turns are exact.
constexpr double kLargestAngle = 0x1p20;

/// sin(x + pi phase), for a phase of 0 or 1/2.
[[gnu::always_inline]] inline double quick_sin(double x, double phase) {
  constexpr double kAligner = 0x1.8p52;
  constexpr std::array kPi{0x1.921fb544p+1, 0x1.0b4611a6p-33, 0x1.3198a2e037073p-68};
  constexpr std::array<double, 8> kTaylor{1.0,          -1.0 / 6,        1.0 / 120,        -1.0 / 5040,
                                          1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800, -1.0 / 1307674368000};
  const double aligned = (x * std::numbers::inv_pi + phase) + kAligner;
  const double turns = (aligned - kAligner) - phase;
  const double reduced = ((x - turns * kPi[0]) - turns * kPi[1]) - turns * kPi[2];
  const double sine = reduced * polynomial(kTaylor, reduced * reduced);
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(sine) ^ std::bit_cast<std::uint64_t>(aligned) << 63U);
}

[[gnu::always_inline]] inline double clamp(double x, double low, double high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

/// A choice that the compiler cannot turn into a conditional store, which is several times slower.
[[gnu::always_inline]] inline double select(bool first, double a, double b) {
  const std::uint64_t mask = first ? ~std::uint64_t{0} : 0;
  return std::bit_cast<double>((std::bit_cast<std::uint64_t>(a) & mask) | (std::bit_cast<std::uint64_t>(b) & ~mask));
}

}  // namespace

NODEDIFF_VECTORISED bool apply_quickly(const op::Unary& op, std::span<double> values) {
  const double alpha = op.alpha;
  const double beta = op.beta;
  const ErfcSeries series = kErfcSeries;
  switch (op.kind) {
    using enum op::Unary::Kind;
    case Abs:
      for (double& x : values) x = std::fabs(x);
      return true;
    case Relu:
      for (double& x : values) x = select(x < 0, 0, x);
      return true;
    case LeakyRelu:
      for (double& x : values) x = select(x < 0, alpha * x, x);
      return true;
    case HardSigmoid:
      for (double& x : values) x = clamp(alpha * x + beta, 0, 1);
      return true;
    case HardSwish:
      for (double& x : values) x *= clamp((x + 3) * (1.0 / 6), 0, 1);
      return true;
    case Exp:
      for (double& x : values) x = quick_exp(x);
      return true;
    case Sigmoid:
      for (double& x : values) x = quick_sigmoid(x);
      return true;
    case Swish:
      for (double& x : values) x *= quick_sigmoid(alpha * x);
      return true;
    case Tanh:
      for (double& x : values) x = quick_tanh(x);
      return true;
    case Sin:
    case Cos: {
      std::int64_t large = 0;
      for (const double x : values) large += std::fabs(x) <= kLargestAngle ? 0 : 1;
      if (large > 0) return false;
      const double phase = op.kind == Cos ? 0.5 : 0;
      for (double& x : values) x = quick_sin(x, phase);
      return true;
    }
    case Erf:
      for (double& x : values) x = quick_erf(series, x);
      return true;
    case Gelu:
      for (double& x : values) {
        const double tail = quick_erfc(series, std::fabs(x) * (std::numbers::sqrt2 / 2)) / 2;
        x *= select(x < 0, tail, 1 - tail);
      }
      return true;
    case GeluTanh:
      for (double& x : values)
        x *= quick_sigmoid(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x));
      return true;
    default:
      return false;
  }
}

NODEDIFF_VECTORISED void combine(op::Binary::Kind kind, std::span<double> a, const double* __restrict b) {
  switch (kind) {
    using enum op::Binary::Kind;
    case Add:
      for (double& x : a) x += *b++;
      break;
    case Sub:
      for (double& x : a) x -= *b++;
      break;
    case Mul:
      for (double& x : a) x *= *b++;
      break;
    case Div:
      for (double& x : a) x /= *b++;
      break;
    case PRelu:
      for (double& x : a) x = select(x < 0, x * *b++, x);
      break;
    case Equal:
      for (double& x : a) x = x == *b++ ? 1 : 0;
      break;
    case Less:
      for (double& x : a) x = x < *b++ ? 1 : 0;
      break;
    case LessOrEqual:
      for (double& x : a) x = x <= *b++ ? 1 : 0;
      break;
    case Greater:
      for (double& x : a) x = x > *b++ ? 1 : 0;
      break;
    default:
      for (double& x : a) x = x >= *b++ ? 1 : 0;
  }
}

NODEDIFF_VECTORISED void combine(op::Binary::Kind kind, const float* __restrict a, const float* __restrict b,
                                 std::span<float> results) {
  using enum op::Binary::Kind;
  for (float& y : kind == Add ? results : std::span<float>()) y = *a++ + *b++;
  for (float& y : kind == Sub ? results : std::span<float>()) y = *a++ - *b++;
  for (float& y : kind == Mul ? results : std::span<float>()) y = *a++ * *b++;
  for (float& y : kind == Div ? results : std::span<float>()) y = *a++ / *b++;
}

NODEDIFF_VECTORISED void combine(op::Binary::Kind kind, std::span<std::int64_t> a, const std::int64_t* __restrict b) {
  using enum op::Binary::Kind;
  for (std::int64_t& x : a) {
    const auto first = static_cast<std::uint64_t>(x);
    const auto second = static_cast<std::uint64_t>(*b++);
    x = static_cast<std::int64_t>(kind == Add ? first + second : kind == Sub ? first - second : first * second);
  }
}

NODEDIFF_VECTORISED void keep_extreme(bool largest, std::span<double> a, const double* __restrict b,
                                      std::int64_t stride) {
  const double sign = largest ? 1 : -1;
  for (std::int64_t i = 0; i < std::ssize(a); ++i) {
    const double other = b[i * stride];
    const double kept = sign * other > sign * a[i] ? other : a[i];
    a[i] = std::isnan(other) ? other : kept;
  }
}

NODEDIFF_VECTORISED void add_into(std::span<double> a, const double* __restrict b, std::int64_t stride) {
  for (std::int64_t i = 0; i < std::ssize(a); ++i) a[i] += b[i * stride];
}

NODEDIFF_VECTORISED void clamp_all(std::span<double> values, double low, double high) {
  for (double& x : values) x = clamp(x, low, high);
}

NODEDIFF_VECTORISED Moments moments_of(std::span<const double> values, double centre) {
  std::array<double, kLanes> totals{};
  std::array<double, kLanes> squares{};
  std::size_t i = 0;
  for (; i + kLanes <= values.size(); i += kLanes) {
#pragma GCC unroll 1
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const double x = values[i + lane] - centre;
      totals[lane] += x;
      squares[lane] += x * x;
    }
  }
  Moments moments;
  for (std::size_t lane = 0; lane < kLanes; ++lane) {
    const double x = i + lane < values.size() ? values[i + lane] - centre : 0;
    moments.total += totals[lane] + x;
    moments.squares += squares[lane] + x * x;
  }
  return moments;
}

NODEDIFF_VECTORISED double largest_of(std::span<const double> values) {
  double largest = -std::numeric_limits<double>::infinity();
  std::array<double, kLanes> lanes;
  lanes.fill(largest);
  std::size_t i = 0;
  for (; i + kLanes <= values.size(); i += kLanes) {
#pragma GCC unroll 1
    for (std::size_t lane = 0; lane < kLanes; ++lane)
      lanes[lane] = values[i + lane] > lanes[lane] ? values[i + lane] : lanes[lane];
  }
  for (const double x : values.subspan(i)) largest = x > largest ? x : largest;
  for (const double x : lanes) largest = x > largest ? x : largest;
  return largest;
}

NODEDIFF_VECTORISED void move_at_random(std::span<double> values, double size, std::uint32_t seed, std::int64_t begin) {
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] += size * random_sign(seed, static_cast<std::uint32_t>(begin + i));
}

NODEDIFF_VECTORISED void scale_and_shift(std::span<double> values, double gain, double offset) {
  for (double& x : values) x = x * gain + offset;
}

NODEDIFF_VECTORISED void standardise(const Standardise& by, std::span<double> values, const double* __restrict gains,
                                     const double* __restrict biases, double* __restrict scales) {
  const auto [mean, inverse, fixed, on_z] = by;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double z = (values[i] - mean) * inverse;
    const double y = z * gains[i] + biases[i];
    values[i] = y;
    scales[i] = std::sqrt(gains[i] * gains[i] * (fixed + on_z * z * z) + y * y);
  }
}

NODEDIFF_VECTORISED void normalise_channel(std::span<double> values, const double* __restrict means,
                                           const double* __restrict gains, const double* __restrict biases,
                                           double* __restrict scales) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    scales[i] = std::fabs(values[i] * gains[i]) + std::fabs(means[i] * gains[i]) + std::fabs(biases[i]);
    values[i] = (values[i] - means[i]) * gains[i] + biases[i];
  }
}

NODEDIFF_VECTORISED void softmax_scales(std::span<double> shifted, const double* __restrict results, double fixed) {
  for (std::size_t i = 0; i < shifted.size(); ++i) {
    // A scale needs few digits, and float32's root is much the quicker.
    const auto gap = static_cast<float>(shifted[i] > -200 ? shifted[i] : -200);
    shifted[i] = results[i] * std::sqrt(gap * gap * (1.0F / 3) + static_cast<float>(fixed));
  }
}

}  // namespace nodediff::cpu
