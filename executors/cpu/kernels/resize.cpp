#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "engine/ir/elements.h"
#include "engine/ir/ops/sampling.h"
#include "engine/ir/shapes.h"
#include "engine/ir/statistics.h"
#include "engine/platform/memory.h"
#include "engine/support/parallel.h"
#include "executors/cpu/call.h"
#include "executors/cpu/kernels/interpolation.h"

namespace nodediff::cpu {
namespace {

using op::Resize;
using Coordinates = Resize::Coordinates;

/// The taps of each output position along one axis. Empty for an axis that stays as it is.
using Table = std::vector<std::vector<Tap>>;
using Tables = std::vector<Table>;

bool fits_float32(double value) { return static_cast<float>(value) == value; }

/// Where an output position lies in the input.
struct Source {
  double at = 0;
  /// How far float32 arithmetic may have moved it.
  double doubt = 0;
  /// Float32 holds every operand, so it would get a tie exactly.
  bool representable = false;
};

/// With a scale factor, ONNX's tests take `length_resized` before it is rounded down, and its text after.
Source source_of(const Resize& op, const Resize::Axis& axis, double x, bool whole_length) {
  const auto input = static_cast<double>(axis.input);
  const auto output = static_cast<double>(axis.output);
  const double length = whole_length ? output : input * axis.numerator / axis.denominator;
  const double centre = (x + 0.5) * axis.denominator / axis.numerator;
  const bool representable = fits_float32(axis.numerator / axis.denominator);
  switch (op.coordinates) {
    case Coordinates::PytorchHalfPixel:
      if (axis.output == 1) return {};
      [[fallthrough]];
    case Coordinates::HalfPixel:
      return {centre - 0.5, kCoordinateDoubt * centre, representable};
    case Coordinates::HalfPixelSymmetric: {
      const double offset = input / 2 * (1 - output / (input * axis.numerator / axis.denominator));
      return {offset + centre - 0.5, kCoordinateDoubt * input, representable && offset == 0};
    }
    case Coordinates::HalfPixelForNearest:
      return {centre, kCoordinateDoubt * centre, representable};
    case Coordinates::Asymmetric:
      return {x * axis.denominator / axis.numerator, x > 0 ? kCoordinateDoubt * centre : 0, representable};
    case Coordinates::AlignCorners:
    case Coordinates::CropAndResize:
      break;
  }
  const double span = (axis.end - axis.start) * (input - 1);
  const bool single = axis.output == 1;
  if (single && op.coordinates == Coordinates::AlignCorners) return {};
  const double origin = axis.start * (input - 1);
  const double offset = single ? span / 2 : x * span / (length - 1);
  return {origin + offset, kCoordinateDoubt * (std::fabs(origin) + std::fabs(offset)),
          (axis.start == 0 && axis.end == 1 && x == length - 1) ||
              (fits_float32(origin) && fits_float32(single ? offset : span / (length - 1)))};
}

double nearest_of(const Resize& op, const Resize::Axis& axis, double at) {
  switch (op.nearest) {
    case Resize::Nearest::RoundPreferFloor:
      return std::ceil(at - 0.5);
    case Resize::Nearest::RoundPreferCeil:
      return std::floor(at + 0.5);
    case Resize::Nearest::Floor:
      return std::floor(at);
    case Resize::Nearest::Ceil:
      return std::ceil(at);
    case Resize::Nearest::TowardsScale:
      break;
  }
  return axis.numerator < axis.denominator ? std::ceil(at) : std::floor(at);
}

std::int64_t clamped(double position, const Resize::Axis& axis) {
  return static_cast<std::int64_t>(std::clamp(position, 0.0, static_cast<double>(axis.input - 1)));
}

std::vector<Tap> filter_taps(const Resize& op, const Resize::Axis& axis, double at) {
  const bool cubic = op.mode == op::Interpolation::Cubic;
  const double stretch = op.antialias ? std::max(1.0, axis.denominator / axis.numerator) : 1;
  const double reach = (cubic ? 2 : 1) * stretch;
  std::vector<Tap> taps;
  double total = 0;
  for (auto index = std::llround(std::ceil(at - reach)); static_cast<double>(index) <= at + reach; ++index) {
    const auto position = static_cast<double>(index);
    const double distance = (position - at) / stretch;
    const double weight = cubic ? cubic_weight(distance, op.cubic_coefficient) : linear_weight(distance);
    if (op.exclude_outside && (index < 0 || index >= axis.input)) continue;
    // A tap of no weight still counts for the budget: a coordinate that is slightly off reaches it.
    taps.push_back({clamped(position, axis), weight});
    total += weight;
  }
  for (Tap& tap : taps) tap.weight /= total != 0 ? total : 1;
  if (taps.empty()) taps.push_back({clamped(at, axis), 0});
  return taps;
}

/// `other` gives the second reading wherever two are right. For Nearest, any taps after the first are right too.
std::vector<Tap> taps_of(const Resize& op, const Resize::Axis& axis, std::int64_t x, bool other) {
  const Source source = source_of(op, axis, static_cast<double>(x), other);
  const bool exact = source.representable && 2 * source.at == std::floor(2 * source.at);
  const double doubt = other && !exact ? source.doubt : 0;
  if (op.coordinates == Coordinates::CropAndResize) {
    const auto outside = [&](double at) { return at < 0 || at > static_cast<double>(axis.input - 1); };
    const bool near_edge = outside(source.at - doubt) != outside(source.at + doubt);
    if (near_edge && op.mode == op::Interpolation::Nearest) {
      const Tap edge{clamped(std::round(source.at), axis)};
      return {outside(source.at) ? edge : Tap{Tap::kOutside},
              edge,
              {clamped(nearest_of(op, axis, source.at - doubt), axis)},
              {clamped(nearest_of(op, axis, source.at + doubt), axis)}};
    }
    if (outside(source.at) != near_edge) return {{Tap::kOutside}};
  }
  if (op.mode != op::Interpolation::Nearest)
    return filter_taps(op, axis, std::clamp(source.at, -1.0, static_cast<double>(axis.input)));
  const double below = nearest_of(op, axis, source.at - doubt);
  return {{clamped(below != nearest_of(op, axis, source.at) ? below : nearest_of(op, axis, source.at + doubt), axis)}};
}

Tables tables_of(const Resize& op, const std::vector<Resize::Axis>& axes, bool other) {
  Tables tables;
  for (const Resize::Axis& axis : axes) {
    Table& table = tables.emplace_back();
    if (axis.numerator == axis.denominator && axis.start == 0 && axis.end == 1) continue;
    require_memory(static_cast<std::size_t>(axis.output) * 128);
    for (std::int64_t x = 0; x < axis.output; ++x) table.push_back(taps_of(op, axis, x, other));
  }
  return tables;
}

bool same(const Tables& a, const Tables& b) {
  const auto same_taps = [](const std::vector<Tap>& x, const std::vector<Tap>& y) {
    return std::ranges::equal(x, y, [](Tap p, Tap q) { return p.index == q.index && p.weight == q.weight; });
  };
  return std::ranges::equal(a, b, [&](const Table& x, const Table& y) { return std::ranges::equal(x, y, same_taps); });
}

/// Resizes one axis after another. `row(taps, from, to, inner)` fills `inner` consecutive results at `to`.
/// Position 0 of the axis lies at `from`.
template <class Row>
Tensor by_axis(Tensor data, const Tables& tables, const Row& row) {
  for (std::int64_t axis = data.rank(); axis-- > 0;) {
    const Table& table = tables[axis];
    if (table.empty()) continue;
    Shape shape = data.shape();
    const std::int64_t extent = std::exchange(shape[axis], std::ssize(table));
    const std::int64_t inner = extent_of(shape, axis + 1, data.rank());
    const Tensor next(data.dtype(), shape);
    const auto width = static_cast<std::int64_t>(width_of(data.dtype()));
    parallel_for(next.size() / inner, 16 * kChunk / inner + 1, [&](std::int64_t begin, std::int64_t end) {
      const std::byte* from = data.bytes() + begin / shape[axis] * extent * inner * width;
      std::byte* to = next.bytes() + begin * inner * width;
      for (std::int64_t x = begin % shape[axis]; begin < end; ++begin, to += inner * width) {
        row(table[x], from, to, inner);
        if (++x < shape[axis]) continue;
        x = 0;
        from += extent * inner * width;
      }
    });
    data = next;
  }
  return data;
}

/// Folds the taps of each result: `combine(so_far, value, weight)`.
template <class Combine>
Tensor fold(const Tensor& data, const Tables& tables, double outside, double start, const Combine& combine) {
  return by_axis(
      data, tables, [&](const std::vector<Tap>& taps, const std::byte* from, std::byte* to, std::int64_t inner) {
        const auto* values = reinterpret_cast<const double*>(from);
        for (std::int64_t i = 0; i < inner; ++i) {
          double result = start;
          for (const Tap& tap : taps)
            result = combine(result, tap.index == Tap::kOutside ? outside : values[tap.index * inner + i], tap.weight);
          reinterpret_cast<double*>(to)[i] = result;
        }
      });
}

Tensor interpolate(const Tensor& data, const Tables& tables, double outside) {
  return fold(data, tables, outside, 0,
              [](double sum, double value, double weight) { return weight == 0 ? sum : sum + weight * value; });
}

/// Not zero where a result has a tap that is NaN or infinite. An axis that stays as it is may have taps too.
Tensor touches_nonfinite(const Resize& op, const Tensor& x, const std::vector<Resize::Axis>& axes, Tables tables) {
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const bool stays = tables[axis].empty() && axis + 3 >= axes.size();
    for (std::int64_t at = 0; stays && at < axes[axis].output; ++at)
      tables[axis].push_back(filter_taps(op, axes[axis], static_cast<double>(at)));
  }
  std::vector<double> marks = x.to_reals();
  for (double& mark : marks) mark = std::isfinite(mark) ? 0 : 1;
  return fold(Tensor::of_reals(DType::Float64, x.shape(), marks), tables, 0, 0,
              [](double any, double mark, double /*weight*/) { return std::max(any, mark); });
}

void resize_nearest(const Resize& op, Call& call, const Tables& first, const Tables& second) {
  const Tensor& x = call.tensor(0);
  const Tensor outside =
      op.coordinates == Coordinates::CropAndResize ? Tensor::of_reals(x.dtype(), {}, {op.extrapolation}) : Tensor();
  const std::size_t width = width_of(x.dtype());
  const auto copy = [&](const std::vector<Tap>& taps, const std::byte* from, std::byte* to, std::int64_t inner) {
    if (taps[0].index != Tap::kOutside) {
      std::memcpy(to, from + taps[0].index * inner * width, inner * width);
      return;
    }
    for (std::int64_t i = 0; i < inner; ++i) std::memcpy(to + i * width, outside.bytes(), width);
  };
  call.set(0, by_axis(x, takes_other_reading(call.rounding()) ? second : first, copy).declared_as(x.declared()));
  if (call.rounding().shadow || x.dtype() == DType::String || same(first, second)) return;

  Tables both = first;
  for (std::size_t axis = 0; axis < both.size(); ++axis) {
    for (std::size_t i = 0; i < both[axis].size(); ++i)
      std::ranges::copy(second[axis][i], std::back_inserter(both[axis][i]));
  }
  const Tensor wide = convert(x, DType::Float64);
  const auto least = [](double a, double b, double /*weight*/) { return std::fmin(a, b); };
  const auto most = [](double a, double b, double /*weight*/) { return std::fmax(a, b); };
  call.budget() = {.low = convert(fold(wide, both, op.extrapolation, NAN, least), x.dtype()),
                   .high = convert(fold(wide, both, op.extrapolation, NAN, most), x.dtype())};
}

/// The specification does not say how an interpolated integer is rounded, so both neighbours are right.
void round_either_way(Call& call, std::span<const double> values, std::span<const double> scales) {
  const auto before = [&](std::int64_t i) { return Unrounded{values[i], 0.5 + kSigmas * 0x1p-24 * scales[i]}; };
  call.discretise(0, before, [](std::int64_t /*index*/, double value) { return std::nearbyint(value); });
}

void resize(const Resize& op, Call& call) {
  if (element_count(call.output_shape()) == 0) {
    call.output();
    return;
  }
  const std::vector<Resize::Axis> axes = op.resolve(call);
  const Tables first = tables_of(op, axes, false);
  const Tables second = tables_of(op, axes, true);
  if (op.mode == op::Interpolation::Nearest) return resize_nearest(op, call, first, second);

  const Tensor x = convert(call.tensor(0), DType::Float64);
  const Tensor y = interpolate(x, takes_other_reading(call.rounding()) ? second : first, op.extrapolation);
  // A coordinate is off by u times the extent, and the slope there is bounded by the values nearby.
  double extents = 0;
  for (std::size_t axis = 0; axis < axes.size(); ++axis)
    extents += first[axis].empty() ? 0 : static_cast<double>(axes[axis].input) + 4;
  const Tensor nearby = fold(x, first, op.extrapolation, 0, [](double largest, double value, double /*weight*/) {
    return std::isfinite(value) ? std::max(largest, std::fabs(value)) : largest;
  });
  const Tensor other = call.rounding().shadow || same(first, second) ? y : interpolate(x, second, op.extrapolation);
  const auto values = y.span<const double>();
  const std::span<double> scales = call.scales();
  const double allowed_per_scale = kSigmas * unit_of(call.dtype(0));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double gap = std::fabs(other.span<const double>()[i] - values[i]);
    scales[i] =
        std::fmax(extents * nearby.span<const double>()[i], 0) + (gap > 0 ? 1.001 * gap / allowed_per_scale : 0);
  }
  if (!is_real(call.dtype(0))) return round_either_way(call, values, scales);
  std::ranges::copy(values, call.real_output().begin());
  if (has_nonfinite(x)) leave_touched_open(call, values, touches_nonfinite(op, x, axes, first).span<const double>());
}

const Kernels kKernels{kernel(resize)};

}  // namespace
}  // namespace nodediff::cpu
