#include "engine/ir/ops/logarithmic.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "executors/cpu/call.h"

namespace nodediff::cpu {
namespace {

void exp_minus_one(const op::Expm1& /*op*/, Call& call) {
  op::require_real(call, 0);
  const auto x = call.reals(0);
  const std::span<double> y = call.real_output();
  const std::span<double> scales = call.scales();
  for (std::size_t i = 0; i < y.size(); ++i) {
    y[i] = std::expm1(x[i]);
    // As for Exp, the rounding of x log2(e) grows with x. Below 0 it fades with exp(x).
    scales[i] = std::fabs(y[i]) * (1 + std::max(x[i], 0.0) / 4);
  }
}

void log_of_one_plus(const op::Log1p& /*op*/, Call& call) {
  op::require_real(call, 0);
  std::ranges::transform(call.reals(0), call.real_output().begin(), [](double x) { return std::log1p(x); });
}

/// ln(exp(a) + exp(b))
double log_add_exp(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return NAN;
  const double larger = std::max(a, b);
  return std::isinf(larger) ? larger : larger + std::log1p(std::exp(std::min(a, b) - larger));
}

/// The running result of LogCumSumExp, and the scale of its error where each step rounds it.
class LogPrefix {
 public:
  explicit LogPrefix(double unit) : unit_(unit) {}

  void add(double x) {
    const double before = value;
    value = log_add_exp(before, x);
    largest_ = std::max(largest_, x);
    if (!std::isfinite(value)) return;
    // Earlier errors count by the share that the earlier terms have of the sum.
    const double share = std::exp(before - value);
    const double magnitude = 1 + std::fabs(value) + std::fabs(largest_);
    variance_ = variance_ * share * share + magnitude * magnitude / 3;
    // Steps of a few roundings' size are lost or inflated alike, so their errors line up.
    const double step = (value - before) / unit_;
    aligned_ = aligned_ * share + (step < kSigmas * magnitude ? std::min(step, magnitude) : 0);
    scale = magnitude + std::sqrt(variance_) + aligned_ / kSigmas;
  }

  double value = -HUGE_VAL;
  double scale = 0;

 private:
  double unit_;
  double largest_ = -HUGE_VAL;
  double variance_ = 0;
  double aligned_ = 0;
};

void log_cum_sum_exp(const op::LogCumSumExp& op, Call& call) {
  op::require_real(call, 0);
  const std::int64_t axis = resolve_axis(op.axis, call.rank(0));
  const std::int64_t length = call.shape(0)[axis];
  const std::int64_t stride = extent_of(call.shape(0), axis + 1, call.rank(0));
  const auto x = call.reals(0);
  const std::span<double> y = call.real_output();
  const std::span<double> scales = call.scales();
  for (std::int64_t row = 0; row * length < std::ssize(y); ++row) {
    LogPrefix prefix(unit_of(call.dtype(0)));
    for (std::int64_t step = 0; step < length; ++step) {
      const std::int64_t i = (row / stride * length + step) * stride + row % stride;
      prefix.add(x[i]);
      y[i] = prefix.value;
      scales[i] = prefix.scale;
    }
  }
}

const Kernels kKernels{kernel(exp_minus_one), kernel(log_of_one_plus), kernel(log_cum_sum_exp)};

}  // namespace
}  // namespace nodediff::cpu
