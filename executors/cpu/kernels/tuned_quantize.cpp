#include <algorithm>
#include <array>
#include <cmath>

#include "engine/evaluate/chunks.h"
#include "engine/ir/ops/quantize.h"
#include "engine/ir/shapes.h"
#include "engine/ir/statistics.h"
#include "executors/cpu/discretise.h"

namespace nodediff::cpu {
namespace {

constexpr double kUnit = 0x1p-24;

NODEDIFF_VECTORISED void repeat_each(const double* values, std::int64_t times, std::span<double> to) {
  for (; !to.empty(); to = to.subspan(times)) std::fill_n(to.data(), times, *values++);
}

/// Hands out the scale or zero point of each element of a tensor.
class Spread {
 public:
  /// No values stand for zeros.
  Spread(Call& call, std::size_t input, const op::Granularity& granularity) {
    if (call.has(input)) values_ = call.reals(input);
    if (is_uniform()) return;
    const Shape& shape = call.shape(0);
    blocked_ = granularity.block_size > 0;
    const std::int64_t axis = !blocked_ && shape.size() == 1 ? 0 : resolve_axis(granularity.axis, call.rank(0));
    extent_ = shape[axis];
    inner_ = extent_of(shape, axis + 1, call.rank(0));
    block_ = blocked_ ? granularity.block_size : 1;
    blocks_ = (extent_ - 1) / block_ + 1;
  }

  bool is_uniform() const { return values_.size() <= 1; }
  double first() const { return values_.empty() ? 0 : values_[0]; }

  /// For the elements from `begin` on.
  void read(std::int64_t begin, std::span<double> to) const {
    if (is_uniform()) {
      std::ranges::fill(to, first());
      return;
    }
    // Whole blocks along the last axis, as weights have them.
    if (blocked_ && inner_ == 1 && extent_ % block_ == 0 && begin % block_ == 0 && std::ssize(to) % block_ == 0)
      return repeat_each(&values_[begin / block_], block_, to);
    while (!to.empty()) {
      const std::int64_t within = begin % inner_;
      const std::int64_t along = begin / inner_ % extent_;
      const std::int64_t block = (blocked_ ? begin / inner_ / extent_ * blocks_ : 0) + along / block_;
      // A run of elements either shares one value or takes consecutive ones.
      const bool consecutive = blocked_ == (inner_ > 1);
      std::int64_t run = inner_ - within;
      if (inner_ == 1) run = blocked_ ? std::min(block_ - along % block_, extent_ - along) : extent_ - along;
      run = std::min(run, std::ssize(to));
      if (consecutive) {
        std::copy_n(&values_[block * inner_ + within], run, to.data());
      } else {
        std::fill_n(to.data(), run, values_[block]);
      }
      begin += run;
      to = to.subspan(run);
    }
  }

  /// One per element of `shape`.
  Tensor expand(const Shape& shape) const {
    const Tensor all(DType::Float64, shape);
    parallel_for(all.size(), 32 * kChunk, [&](std::int64_t begin, std::int64_t end) {
      read(begin, all.span<double>().subspan(begin, end - begin));
    });
    return all;
  }

 private:
  std::span<const double> values_;
  bool blocked_ = false;
  std::int64_t extent_ = 1;
  std::int64_t inner_ = 1;
  std::int64_t block_ = 1;
  std::int64_t blocks_ = 1;
};

/// Input 0 by index, with no float64 copy of a float32 tensor.
class Elements {
 public:
  explicit Elements(Call& call) {
    if (call.tensor(0).dtype() == DType::Float32) {
      narrow_ = call.tensor(0).span<const float>();
    } else {
      wide_ = call.reals(0);
    }
  }
  double operator[](std::int64_t i) const { return narrow_.empty() ? wide_[i] : narrow_[i]; }
  /// Gives `use` a pointer to them.
  template <class Use>
  void visit(const Use& use) const {
    narrow_.empty() ? use(wide_.data()) : use(narrow_.data());
  }

 private:
  std::span<const float> narrow_;
  std::span<const double> wide_;
};

/// Ties go to even. NaN gives the zero point.
double quantized(double value, double zero, double lowest, double highest) {
  constexpr double kNoFraction = 0x1.8p52;
  const double code = (std::min(std::max(value, lowest - zero), highest - zero) + kNoFraction) - kNoFraction + zero;
  return std::isnan(value) ? zero : code;
}

/// The specification divides in the scale's type, which decides a result that is nearly a tie.
double quotient(double x, double scale) { return static_cast<float>(x / scale); }

double relative_slack(const op::Quantize& op, const Call& call) {
  const DType division = op.precision != DType::Undefined ? op.precision : call.dtype(1);
  if (!is_half(division)) return kSigmas * kUnit + (is_half(call.dtype(0)) ? spacing_of(call.dtype(0), 1) : 0);
  const bool narrows = call.dtype(0) != division || call.dtype(1) != division;
  return kSigmas * kUnit + (narrows ? 1.5 : 1) * spacing_of(division, 1);
}

/// A scale or a zero point that all elements share.
struct Uniform {
  double value;
  double operator[](std::int64_t /*index*/) const { return value; }
};

/// Writes output 0. Unless the input is `defined`, any code is right.
template <class Spreading>
void to_integers(Call& call, const Elements& input, Spreading scales, Spreading zeros, double slack, bool defined) {
  const DType dtype = call.output_type().dtype;
  const auto round = [zeros, lowest = lowest_of(dtype), highest = highest_of(dtype)](std::int64_t i, double value) {
    return quantized(value, zeros[i], lowest, highest);
  };
  input.visit([&](const auto* x) {
    const auto before = [=, open = defined ? 0 : NAN](std::int64_t i) {
      const double value = quotient(x[i], scales[i]);
      // The zero point may be added before the rounding, which costs one more error at its magnitude.
      return Unrounded{value, slack * std::fabs(value) + kUnit * std::fabs(zeros[i]), 1 / scales[i], 1,
                       std::isunordered(value, open)};
    };
    if (call.rounding().clipping.value_or(Clipping::Rounded) != Clipping::Rounded)
      return call.quantise(0, before, round);
    discretise(call, 0, before, round);
  });
}

void quantize(const op::Quantize& op, Call& call) {
  const DType dtype = call.output_type().dtype;
  const Elements x(call);
  const Spread scale_spread(call, 1, op.granularity);
  const Spread zero_spread(call, 2, op.granularity);
  const double slack = relative_slack(op, call);
  if (is_integer(dtype) && scale_spread.is_uniform() && zero_spread.is_uniform())
    return to_integers(call, x, Uniform{scale_spread.first()}, Uniform{zero_spread.first()}, slack, /*defined=*/true);
  const Tensor scale_tensor = scale_spread.expand(call.shape(0));
  const Tensor zero_tensor = zero_spread.expand(call.shape(0));
  const double* scales = scale_tensor.span<const double>().data();
  const double* zeros = zero_tensor.span<const double>().data();
  if (is_integer(dtype)) return to_integers(call, x, scales, zeros, slack, /*defined=*/true);

  const double lowest = lowest_of(dtype);
  const double highest = highest_of(dtype);
  const auto before = [&](std::int64_t i) {
    const double value = zeros[i] == 0 ? quotient(x[i], scales[i]) : quotient(x[i], scales[i]) + zeros[i];
    return Unrounded{value, slack * std::fabs(value), 1 / scales[i],
                     std::isfinite(value) ? spacing_of(dtype, value) : 1};
  };
  call.quantise(0, before, [&](std::int64_t /*index*/, double value) {
    return round_to(dtype, op.saturate ? std::clamp(value, lowest, highest) : value);
  });
}

template <class Spreading>
NODEDIFF_VECTORISED void from_codes(std::span<double> values, const Spreading scales, const Spreading zeros) {
  for (std::int64_t i = 0; i < std::ssize(values); ++i) values[i] = (values[i] - zeros[i]) * scales[i];
}

void dequantize(const op::Dequantize& op, Call& call) {
  const Spread scales(call, 1, op.granularity);
  const Spread zeros(call, 2, op.granularity);
  map_chunks(call.codes(0), call.output(), [&](std::int64_t begin, std::span<double> values) {
    if (scales.is_uniform() && zeros.is_uniform())
      return from_codes(values, Uniform{scales.first()}, Uniform{zeros.first()});
    std::array<double, kChunk> scale;
    std::array<double, kChunk> zero;
    scales.read(begin, {scale.data(), values.size()});
    zeros.read(begin, {zero.data(), values.size()});
    from_codes<const double*>(values, scale.data(), zero.data());
  });
  call.budget().relative = 1;
}

/// The range that a dynamic quantiser covers, and how far the margins of its input could move each end.
struct Range {
  double low = 0;
  double high = 0;
  double low_doubt = 0;
  double high_doubt = 0;
  bool finite = true;
};

/// The lowest of value - margin and the highest of value + margin, with zero among them. It skips NaN.
NODEDIFF_VECTORISED void extend(std::span<const double> values, const double* margins, double& low, double& high) {
  constexpr std::size_t kLanes = 16;
  std::array<double, kLanes> lows{};
  std::array<double, kLanes> highs{};
  const auto take = [&](std::size_t i, std::size_t lane) {
    lows[lane] = std::min(lows[lane], values[i] - margins[i]);
    highs[lane] = std::max(highs[lane], values[i] + margins[i]);
  };
  std::size_t i = 0;
  for (; i + kLanes <= values.size(); i += kLanes) {
#pragma GCC unroll 1
    for (std::size_t lane = 0; lane < kLanes; ++lane) take(i + lane, lane);
  }
  for (; i < values.size(); ++i) take(i, 0);
  low = std::min(low, std::ranges::min(lows));
  high = std::max(high, std::ranges::max(highs));
}

Range range_of(const Tensor& x, const Tensor& margin) {
  static constexpr std::array<double, kChunk> kNone{};
  Range range{.finite = !has_nonfinite(x)};
  double least = 0;
  double most = 0;
  std::array<double, kChunk> buffer;
  std::array<double, kChunk> margins;
  for (std::int64_t begin = 0; begin < x.size(); begin += kChunk) {
    const std::span values(buffer.data(), std::min(kChunk, x.size() - begin));
    read_reals(x, begin, values);
    extend(values, kNone.data(), range.low, range.high);
    if (!margin || margin.size() != x.size()) continue;
    read_reals(margin, begin, {margins.data(), values.size()});
    extend(values, margins.data(), least, most);
  }
  range.low_doubt = std::max(0.0, range.low - least);
  range.high_doubt = std::max(0.0, most - range.high);
  return range;
}

void shift(const Tensor& bounds, double by) {
  if (by == 0) return;
  for (std::uint8_t& bound : bounds.span<std::uint8_t>())
    bound = static_cast<std::uint8_t>(std::clamp(bound + by, 0.0, 255.0));
}

void dynamic_quantize(const op::DynamicQuantize& /*op*/, Call& call) {
  const Elements x(call);
  const Rounding& rounding = call.rounding();
  const Range range = range_of(call.tensor(0), rounding.margin);
  const double width = static_cast<float>(range.high - range.low);
  const double scale = width > 0 ? quotient(width, 255) : 1;
  const double doubt = width > 0 ? std::min((range.low_doubt + range.high_doubt) / width, 1e6) : 0;
  call.real_output(1)[0] = scale;
  if (width == 0 && !rounding.shadow) {
    // The formula gives 0 and then divides by it. Runtimes put 1 or 1/255 in its place.
    call.budget(1) = {.low = Tensor::of_reals(DType::Float32, {}, {0}),
                      .high = Tensor::of_reals(DType::Float32, {}, {1})};
  } else if (!rounding.shadow) {
    call.budget(1).relative = 1 + doubt / (kSigmas * kUnit);
  }

  const double slack = kSigmas * kUnit + doubt;
  const double ideal = quotient(-range.low, scale);
  call.discretise(
      2, [&](std::int64_t) { return Unrounded{ideal, slack * ideal + range.low_doubt / scale, 0, 1, !range.finite}; },
      [](std::int64_t /*index*/, double value) { return quantized(value, 0, 0, 255); });
  const double zero = real_at(call.output(2), 0);
  to_integers(call, x, Uniform{scale}, Uniform{zero}, slack, range.finite);
  if (const Budget& zeros = call.budget(2); zeros.low) {
    shift(call.budget(0).low, real_at(zeros.low, 0) - zero);
    shift(call.budget(0).high, real_at(zeros.high, 0) - zero);
  }
}

const Kernels kKernels{kernel(quantize, true), kernel(dequantize, true), kernel(dynamic_quantize, true)};

}  // namespace
}  // namespace nodediff::cpu
