#include "engine/ir/ops/normalization.h"

#include <array>
#include <cmath>
#include <numeric>

#include "engine/ir/shapes.h"
#include "executors/cpu/kernels/budgets.h"
#include "executors/cpu/kernels/narrow_factors.h"
#include "executors/cpu/kernels/strided.h"
#include "executors/cpu/kernels/vector_math.h"

namespace nodediff::cpu {
namespace {

Reals read_row(const Strided& source, std::int64_t row, std::int64_t length) {
  Reals values(length);
  source.read(row * length, values);
  return values;
}

/// Behind one large term, all the small ones are rounded away, and so all in the same direction.
Reals refined_softmax_scales(Reals shifted, bool log, const SumError& error_of) {
  scale_and_shift(shifted, 1, -largest_of(shifted));
  Reals powers = shifted;
  apply_plainly({op::Unary::Kind::Exp}, powers);
  const double total = moments_of(powers).total;
  const double fixed = std::pow(error_of(powers) / total, 2) + 2;
  if (log) {
    scale_and_shift(shifted, -1, std::log(total) + std::sqrt(fixed));
  } else {
    scale_and_shift(powers, 1 / total, 0);
    softmax_scales(shifted, powers.data(), fixed);
  }
  return shifted;
}

void softmax(const op::Softmax& op, Call& call) {
  if (call.output().size() == 0) return;
  const Rows rows = Rows::along(call.shape(0), op.axis, op.flatten);
  const Strided x = rows.of(call.tensor(0));
  const RowWriter y(call, rows, call.shape(0));
  const op::Unary exp{op::Unary::Kind::Exp};
  const bool quick = call.dtype(0) != DType::Float64;
  const auto exponentiate = [&](std::int64_t row, Reals& shifted, Reals& powers, Format early = Format::None) {
    x.read(row * rows.length(), shifted);
    scale_and_shift(shifted, 1, -largest_of(shifted));
    round_all(shifted, early);
    powers = shifted;
    if (!quick || !apply_quickly(exp, powers)) apply_plainly(exp, powers);
    return moments_of(powers).total;
  };
  const auto parts_of = [&](std::int64_t row, Format early) {
    Reals shifted(rows.length());
    FactoredRow parts;
    parts.factor = 1 / exponentiate(row, shifted, parts.terms, early);
    parts.values = parts.terms;
    return parts;
  };
  const auto [factors, steps, early] = op.log ? NarrowFactors() : narrow_factors(call, rows, call.shape(0), parts_of);
  // The squared relative error of the denominator, and of an exponential and a quotient.
  const double fixed = (factors.empty() ? static_cast<double>(rows.length()) / 9 : 0) + 2;
  rows.for_each<double, double>([&](std::int64_t row, Reals& shifted, Reals& powers) {
    const double total = exponentiate(row, shifted, powers);
    if (op.log) {
      scale_and_shift(shifted, 1, -std::log(total));
      // The denominator's relative error becomes an absolute one, beside the rounding of y, which is never positive.
      powers = shifted;
      scale_and_shift(powers, -1, std::sqrt(fixed));
      y.write(row, shifted, powers);
    } else {
      scale_and_shift(powers, factors.empty() ? 1 / total : factors[row], 0);
      if (steps != Format::None) powers = parts_of(row, early).results(factors[row], steps);
      if (y.wants_scales()) softmax_scales(shifted, powers.data(), fixed);
      y.write(row, powers, shifted);
    }
  });
  refine_by_rows(call, rows, [x, length = rows.length(), log = op.log](std::int64_t row, const SumError& error_of) {
    return refined_softmax_scales(read_row(x, row, length), log, error_of);
  });
}

/// (x - mean) / deviation gain + bias over rows: what all the normalisations by a row's own statistics compute.
struct Normalization {
  /// Input 0, perhaps reshaped. The gain and bias broadcast to it.
  Tensor x;
  Tensor gain = Tensor::of_reals(DType::Float64, {}, {1});
  Tensor bias = Tensor::of_reals(DType::Float64, {}, {0});
  double epsilon = 0;
  /// Without it the mean counts as 0.
  bool centres = true;
  /// The definition computes z in this type, and rounds it to X's before the gain applies.
  DType stash = DType::Undefined;
  /// Epsilon is added to the root of the variance.
  bool epsilon_outside = false;
  /// The variance is defined as E[x^2] - E[x]^2.
  bool by_raw_moments = false;
};

/// One row's statistics, and the scales of their errors in the units of output 0.
struct RowStatistics {
  double mean = NAN;
  double variance = NAN;
  double inverse = NAN;
  double mean_scale = 0;
  /// Of the inverse deviation, relative to it.
  double inverse_scale = 0;
};

RowStatistics statistics_of(const Normalization& how, std::span<const double> row) {
  const auto count = static_cast<double>(row.size());
  const Moments raw = moments_of(row);
  RowStatistics result{.mean = 0, .variance = raw.squares / count};
  if (how.centres) {
    // The second pass also corrects the mean, which matters in float64.
    const Moments centred = moments_of(row, raw.total / count);
    const double correction = std::isfinite(centred.total) ? centred.total / count : 0;
    result.mean = raw.total / count + correction;
    result.variance = std::max(centred.squares / count - correction * correction, 0.0);
    const double square = result.mean * result.mean;
    result.mean_scale = std::sqrt(count * (square / 3 + raw.squares / (2 * count * count)) / 3 + square);
  }
  result.inverse =
      1 / (how.epsilon_outside ? std::sqrt(result.variance) + how.epsilon : std::sqrt(result.variance + how.epsilon));
  result.inverse_scale = std::sqrt(count / 36 + 2);
  if (how.by_raw_moments) result.inverse_scale *= 1 + 3 * std::pow(result.mean * result.inverse, 2);
  return result;
}

RowStatistics refined_statistics(const Normalization& how, Reals row, const SumError& error_of) {
  RowStatistics found = statistics_of(how, row);
  const auto count = static_cast<double>(row.size());
  if (how.centres) found.mean_scale = std::max(found.mean_scale, error_of(row) / count);
  for (double& value : row) value = (value - found.mean) * (value - found.mean);
  found.inverse_scale = std::max(found.inverse_scale, error_of(row) / count * found.inverse * found.inverse / 2 + 1);
  return found;
}

std::vector<RowStatistics> normalise(const Normalization& how, const Rows& rows, Call& call) {
  const DType dtype = call.output_type().dtype;
  const Strided x = rows.of(how.x);
  const Strided gain = rows.of(how.gain);
  const Strided bias = rows.of(how.bias);
  const RowWriter y(call, rows, how.x.shape());
  if (how.x.size() == 0) return {};
  const bool stashes = how.stash != DType::Undefined;
  const double units = stashes ? units_of(how.stash, dtype) : 1;
  const auto standardisation = [units](const RowStatistics& found) {
    const double fixed = units * found.inverse * found.mean_scale;
    const double on_z = units * found.inverse_scale;
    return Standardise{found.mean, found.inverse, fixed * fixed, on_z * on_z};
  };
  const auto parts_of = [&](std::int64_t row, Format early) {
    FactoredRow parts{read_row(x, row, rows.length()), read_row(gain, row, rows.length()),
                      read_row(bias, row, rows.length())};
    RowStatistics found = statistics_of(how, parts.values);
    round_all({&found.mean, 1}, early);
    scale_and_shift(parts.values, 1, -found.mean);
    round_all(parts.values, early);
    parts.terms = parts.values;
    combine(op::Binary::Kind::Mul, parts.terms, parts.values.data());
    parts.factor = found.inverse;
    parts.epsilon = how.epsilon;
    return parts;
  };
  const auto [factors, steps, early] = narrow_factors(call, rows, how.x.shape(), parts_of);
  // The definition stores z, and then z gain, in X's type.
  const Rounding& rounding = call.rounding();
  const auto stored_in = [&](Formula store) {
    const Format format = rounding.arithmetic.format_of_result(how.x.declared());
    const bool stores = rounding.inner ? stashes : rounding.arithmetic.has(store);
    return stores && rounding.stretch != 0 && format > Format::Float32 ? format : Format::None;
  };
  const Format of_z = stored_in(Formula::StoredNormalised);
  const Format of_scaled = stored_in(Formula::StoredScaled);
  refine_by_rows(call, rows, [=, length = rows.length()](std::int64_t row, const SumError& error_of) {
    Reals values = read_row(x, row, length);
    Reals scales(length);
    standardise(standardisation(refined_statistics(how, values, error_of)), values, read_row(gain, row, length).data(),
                read_row(bias, row, length).data(), scales.data());
    return scales;
  });
  std::vector<RowStatistics> all(rows.count());
  rows.for_each<double, double, double, double>(
      [&](std::int64_t row, Reals& values, Reals& gains, Reals& biases, Reals& scales) {
        x.read(row * rows.length(), values);
        gain.read(row * rows.length(), gains);
        bias.read(row * rows.length(), biases);
        all[row] = statistics_of(how, values);
        if (!factors.empty()) all[row] = {all[row].mean, all[row].variance, factors[row], std::fabs(all[row].mean), 1};
        Reals z = std::max(of_z, of_scaled) != Format::None ? values : Reals();
        standardise(standardisation(all[row]), values, gains.data(), biases.data(), scales.data());
        if (steps != Format::None) {
          values = parts_of(row, early).results(factors[row], steps);
        } else if (!z.empty()) {
          scale_and_shift(z, all[row].inverse, -all[row].mean * all[row].inverse);
          round_all(z, of_z, Direction::ToEven, rounding.stretch);
          combine(op::Binary::Kind::Mul, z, gains.data());
          round_all(z, of_scaled, Direction::ToEven, rounding.stretch);
          combine(op::Binary::Kind::Add, z, biases.data());
          values = z;
        }
        y.write(row, values, scales);
      });
  return all;
}

/// Fills an output, if the node has it, with `value_and_scale(row, statistics)` of each row.
template <class ValueAndScale>
void write_statistic(Call& call, std::size_t output, const std::vector<RowStatistics>& all, DType computed_in,
                     const ValueAndScale& value_and_scale) {
  if (output >= call.output_count()) return;
  const std::span<double> values = call.real_output(output);
  const std::span<double> scales = call.scales(output);
  const double units = units_of(computed_in, call.output_type(output).dtype);
  for (std::size_t row = 0; row < values.size(); ++row) {
    const auto [value, scale] = value_and_scale(row, all.empty() ? RowStatistics() : all[row]);
    values[row] = value;
    scales[row] = units * scale;
  }
}

std::pair<double, double> inverse_and_scale(std::size_t /*row*/, const RowStatistics& found) {
  // A running variance, such as Welford's, also inherits the error of the mean.
  return {found.inverse, found.inverse * (found.inverse_scale + found.inverse * found.mean_scale)};
}

/// Half types accumulate in float32.
DType accumulator_of(DType dtype) { return dtype == DType::Float64 ? dtype : DType::Float32; }

void layer_normalization(const op::LayerNormalization& op, Call& call) {
  Normalization how{.x = call.tensor(0), .gain = call.tensor(1), .epsilon = op.epsilon, .stash = op.stash};
  if (call.has(2)) how.bias = call.tensor(2);
  const auto all = normalise(how, Rows::along(call.shape(0), op.axis, true), call);
  write_statistic(call, 1, all, op.stash,
                  [](std::size_t, const RowStatistics& found) { return std::pair(found.mean, found.mean_scale); });
  write_statistic(call, 2, all, op.stash, inverse_and_scale);
}

void rms_normalization(const op::RmsNormalization& op, Call& call) {
  const Normalization how{
      .x = call.tensor(0), .gain = call.tensor(1), .epsilon = op.epsilon, .centres = false, .stash = op.stash};
  write_statistic(call, 1, normalise(how, Rows::along(call.shape(0), op.axis, true), call), op.stash,
                  inverse_and_scale);
}

void group_normalization(const op::GroupNormalization& op, Call& call) {
  if (call.output().size() == 0) return;
  const Shape& shape = call.shape(0);
  const std::int64_t groups = op.groups == 0 ? shape[1] : op.groups;
  const Shape grouped{shape[0], groups, shape[1] / groups, extent_of(shape, 2, call.rank(0))};
  const Shape parameters{groups, op.per_group ? 1 : grouped[2], 1};
  normalise({.x = call.tensor(0).reshaped(grouped),
             .gain = call.tensor(1).reshaped(parameters),
             .bias = call.tensor(2).reshaped(parameters),
             .epsilon = op.epsilon,
             .stash = op.stash},
            Rows(grouped, {2, 3}), call);
}

void mean_variance_normalization(const op::MeanVarianceNormalization& op, Call& call) {
  std::vector<std::int64_t> axes = resolve_axes(op.axes, call.rank(0));
  for (std::int64_t axis = 0; op.axes.empty() && axis < call.rank(0); ++axis) axes.push_back(axis);
  std::sort(axes.begin(), axes.end());
  normalise({.x = call.tensor(0), .epsilon = op.epsilon, .epsilon_outside = true, .by_raw_moments = op.by_raw_moments},
            Rows(call.shape(0), axes), call);
}

/// `shape` is [batch, channels, rest].
void normalise_batch(const op::BatchNormalization& op, const Shape& shape, Call& call) {
  const auto all = normalise({.x = call.tensor(0).reshaped(shape),
                              .gain = call.tensor(1).reshaped({shape[1], 1}),
                              .bias = call.tensor(2).reshaped({shape[1], 1}),
                              .epsilon = op.epsilon},
                             Rows(shape, {0, 2}), call);
  const auto running = [&](double old, double now, double scale) {
    return std::pair(old * op.momentum + now * (1 - op.momentum),
                     std::fabs(old * op.momentum) + std::fabs(now) + scale * std::fabs(1 - op.momentum));
  };
  const DType accumulator = accumulator_of(call.dtype(0));
  write_statistic(call, 1, all, accumulator, [&](std::size_t channel, const RowStatistics& found) {
    return running(call.reals(3)[channel], found.mean, found.mean_scale);
  });
  write_statistic(call, 2, all, accumulator, [&](std::size_t channel, const RowStatistics& found) {
    return running(call.reals(4)[channel], found.variance,
                   2 * (found.variance * found.inverse_scale + std::sqrt(found.variance) * found.mean_scale));
  });
}

void batch_normalization(const op::BatchNormalization& op, Call& call) {
  const Tensor& x = call.tensor(0);
  const Shape shape{x.shape()[0], call.tensor(1).size(), extent_of(x.shape(), 2, x.rank())};
  if (op.training) return normalise_batch(op, shape, call);
  Reals factors = call.tensor(1).to_reals();
  for (std::size_t channel = 0; channel < factors.size(); ++channel)
    factors[channel] /= std::sqrt(call.reals(4)[channel] + op.epsilon);
  const auto per_channel = [&](const Tensor& tensor) {
    return Strided(convert(tensor, DType::Float64), shape, {0, 1, 0});
  };
  const Strided gain = per_channel(Tensor::of_reals(DType::Float64, {shape[1]}, factors));
  const Strided bias = per_channel(call.tensor(2));
  const Strided mean = per_channel(call.tensor(3));
  const Tensor& y = call.output();
  // Kernels fold the node into x a + b, so the terms that cancel there set the scale.
  const Tensor scales = make_scales(call);
  const double units = units_of(accumulator_of(call.dtype(4)), call.dtype(0));
  for_chunks(y.size(), [&](std::int64_t begin, std::size_t count) {
    std::array<std::array<double, kChunk>, 5> buffers;
    const auto chunk = [&](std::size_t buffer) { return std::span(buffers[buffer].data(), count); };
    read_reals(x, begin, chunk(0));
    mean.read(begin, chunk(1));
    gain.read(begin, chunk(2));
    bias.read(begin, chunk(3));
    normalise_channel(chunk(0), chunk(1).data(), chunk(2).data(), chunk(3).data(), chunk(4).data());
    write_reals(y, begin, chunk(0));
    if (units != 1) scale_and_shift(chunk(4), units, 0);
    if (scales) write_scales(scales, begin, chunk(4));
  });
}

void lp_normalization(const op::LpNormalization& op, Call& call) {
  if (call.output().size() == 0) return;
  const Rows rows = Rows::along(call.shape(0), op.axis);
  const Strided x = rows.of(call.tensor(0));
  const Strided y = rows.of(call.output());
  // The relative error of a sum of positive terms, the largest of which may come first.
  call.budget().relative = std::sqrt(static_cast<double>(rows.length()) / static_cast<double>(3 * op.p * op.p) + 2);
  rows.for_each<double>([&](std::int64_t row, Reals& values) {
    x.read(row * rows.length(), values);
    long double total = 0;
    for (const long double value : values) total += op.p == 1 ? std::fabs(value) : value * value;
    const long double norm = op.p == 1 ? total : std::sqrt(total);
    for (double& value : values) value = norm == 0 ? 0 : static_cast<double>(value / norm);
    y.write(row * rows.length(), values);
  });
  refine_by_rows(call, rows, [x, y, length = rows.length(), p = op.p](std::int64_t row, const SumError& error_of) {
    Reals powers = read_row(x, row, length);
    for (double& value : powers) value = p == 1 ? std::fabs(value) : value * value;
    const double relative = error_of(powers) / moments_of(powers).total / static_cast<double>(p) + 1;
    Reals scales = read_row(y, row, length);
    for (double& value : scales) value = std::fabs(value) * relative;
    return scales;
  });
}

void lrn(const op::Lrn& op, Call& call) {
  if (call.output().size() == 0) return;
  const Rows rows = Rows::along(call.shape(0), 1);
  const Strided x = rows.of(call.tensor(0));
  const RowWriter y(call, rows, call.shape(0));
  const double weight = op.alpha / static_cast<double>(op.size);
  rows.for_each<double, double, double>([&](std::int64_t row, Reals& inputs, Reals& values, Reals& scales) {
    x.read(row * rows.length(), inputs);
    // Kernels slide one sum along the channels, so it carries the roundings of all earlier windows.
    double carried = 0;
    for (std::int64_t channel = 0; channel < rows.length(); ++channel) {
      const std::int64_t low = std::max<std::int64_t>(0, channel - (op.size - 1) / 2);
      const std::int64_t high = std::min(rows.length(), channel + op.size / 2 + 1);
      const double base = op.bias + weight * std::inner_product(&inputs[low], inputs.data() + high, &inputs[low], 0.0);
      carried += base * base * (channel == 0 ? static_cast<double>(high - low) : 2) / 3;
      values[channel] = inputs[channel] / std::pow(base, op.beta);
      scales[channel] =
          std::fabs(values[channel]) *
          (2 + std::fabs(op.beta) * (std::sqrt(carried) / std::fabs(base) + std::fabs(std::log(base)) / 2));
    }
    y.write(row, values, scales);
  });
}

const Kernels kKernels{kernel(softmax, true),
                       kernel(layer_normalization, true),
                       kernel(rms_normalization, true),
                       kernel(group_normalization, true),
                       kernel(mean_variance_normalization, true),
                       kernel(batch_normalization, true),
                       kernel(lp_normalization, true),
                       kernel(lrn, true)};

}  // namespace
}  // namespace nodediff::cpu
