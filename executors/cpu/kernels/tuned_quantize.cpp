#include <algorithm>
#include <array>
#include <cmath>

#include "engine/evaluate/chunks.h"
#include "engine/ir/ops/quantize.h"
#include "engine/ir/shapes.h"
#include "executors/cpu/call.h"

namespace nodediff::cpu {
namespace {

constexpr double kUnit = 0x1p-24;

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

  /// One per element of `shape`, or a single one for all.
  Tensor expand(const Shape& shape) const {
    const Tensor all(DType::Float64, is_uniform() ? Shape{} : shape);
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

 private:
  std::span<const float> narrow_;
  std::span<const double> wide_;
};

/// Ties go to even. NaN gives the zero point.
double quantized(double value, double zero, double lowest, double highest) {
  constexpr double kNoFraction = 0x1.8p52;
  if (std::isnan(value)) return zero;
  return (std::clamp(value, lowest - zero, highest - zero) + kNoFraction) - kNoFraction + zero;
}

/// The specification divides in the scale's type, which decides a result that is nearly a tie.
double quotient(double x, double scale) { return static_cast<float>(x / scale); }

double relative_slack(const op::Quantize& op, const Call& call) {
  const DType division = op.precision != DType::Undefined ? op.precision : call.dtype(1);
  if (!is_half(division)) return kSigmas * kUnit + (is_half(call.dtype(0)) ? spacing_of(call.dtype(0), 1) : 0);
  const bool narrows = call.dtype(0) != division || call.dtype(1) != division;
  return kSigmas * kUnit + (narrows ? 1.5 : 1) * spacing_of(division, 1);
}

void quantize(const op::Quantize& op, Call& call) {
  const DType dtype = call.output_type().dtype;
  const Elements x(call);
  const Spread spread(call, 1, op.granularity);
  const Tensor scale_tensor = spread.expand(call.shape(0));
  const Tensor zero_tensor = Spread(call, 2, op.granularity).expand(call.shape(0));
  const auto scales = scale_tensor.span<const double>();
  const auto zeros = zero_tensor.span<const double>();
  const std::int64_t scale_stride = scales.size() > 1 ? 1 : 0;
  const std::int64_t zero_stride = zeros.size() > 1 ? 1 : 0;
  const double slack = relative_slack(op, call);
  const double lowest = lowest_of(dtype);
  const double highest = highest_of(dtype);

  if (is_integer(dtype)) {
    const auto before = [&](std::int64_t i) {
      const double scale = scales[i * scale_stride];
      const double value = quotient(x[i], scale);
      // The zero point may be added before the rounding, which costs one more error at its magnitude.
      return Unrounded{value, slack * std::fabs(value) + kUnit * std::fabs(zeros[i * zero_stride]), 1 / scale, 1,
                       std::isnan(value)};
    };
    call.quantise(0, before, [&](std::int64_t i, double value) {
      return quantized(value, zeros[i * zero_stride], lowest, highest);
    });
    return;
  }
  const auto before = [&](std::int64_t i) {
    const double scale = scales[i * scale_stride];
    const double zero = zeros[i * zero_stride];
    const double value = zero == 0 ? quotient(x[i], scale) : quotient(x[i], scale) + zero;
    return Unrounded{value, slack * std::fabs(value), 1 / scale, std::isfinite(value) ? spacing_of(dtype, value) : 1};
  };
  call.quantise(0, before, [&](std::int64_t /*index*/, double value) {
    return round_to(dtype, op.saturate ? std::clamp(value, lowest, highest) : value);
  });
}

void dequantize(const op::Dequantize& op, Call& call) {
  const Spread scales(call, 1, op.granularity);
  const Spread zeros(call, 2, op.granularity);
  map_chunks(call.codes(0), call.output(), [&](std::int64_t begin, std::span<double> values) {
    std::array<double, kChunk> scale;
    std::array<double, kChunk> zero;
    scales.read(begin, {scale.data(), values.size()});
    zeros.read(begin, {zero.data(), values.size()});
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = (values[i] - zero[i]) * scale[i];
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

Range range_of(const Elements& x, std::int64_t size, const Tensor& margin) {
  Range range;
  for (std::int64_t i = 0; i < size; ++i) {
    range.low = std::min(range.low, x[i]);
    range.high = std::max(range.high, x[i]);
    range.finite = range.finite && std::isfinite(x[i]);
  }
  if (!margin || margin.size() != size) return range;
  const Tensor wide = convert(margin, DType::Float64);
  for (std::int64_t i = 0; i < size; ++i) {
    const double doubt = wide.span<const double>()[i];
    range.low_doubt = std::max(range.low_doubt, range.low - (x[i] - doubt));
    range.high_doubt = std::max(range.high_doubt, x[i] + doubt - range.high);
  }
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
  const Range range = range_of(x, call.tensor(0).size(), rounding.margin);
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
  const double gain = 1 / scale;
  const auto before = [&](std::int64_t i) {
    const double value = quotient(x[i], scale);
    return Unrounded{value, slack * std::fabs(value) + kUnit * zero, gain, 1, !range.finite};
  };
  call.quantise(0, before, [&](std::int64_t /*index*/, double value) { return quantized(value, zero, 0, 255); });
  if (const Budget& zeros = call.budget(2); zeros.low) {
    shift(call.budget(0).low, real_at(zeros.low, 0) - zero);
    shift(call.budget(0).high, real_at(zeros.high, 0) - zero);
  }
}

const Kernels kKernels{kernel(quantize, true), kernel(dequantize, true), kernel(dynamic_quantize, true)};

}  // namespace
}  // namespace nodediff::cpu
