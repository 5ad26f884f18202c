#include <algorithm>
#include <array>
#include <cmath>

#include "engine/ir/elements.h"
#include "engine/ir/ops/vision.h"
#include "engine/ir/shapes.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "executors/cpu/call.h"
#include "executors/cpu/kernels/interpolation.h"
#include "executors/cpu/kernels/ranking.h"

// These operators make discrete choices from coordinates. The choices are made in the type of the coordinates, and
// at least in float32, since no tolerance could cover another outcome.

namespace nodediff::cpu {
namespace {

struct Box {
  std::array<float, 2> low{};
  std::array<float, 2> high{};
  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

Box box_of(std::span<const double> values, bool centred) {
  Box box;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const double a = values[axis];
    const double b = values[axis + 2];
    box.low[axis] = static_cast<float>(centred ? a - b / 2 : std::min(a, b));
    box.high[axis] = static_cast<float>(centred ? a + b / 2 : std::max(a, b));
  }
  return box;
}

bool overlap_exceeds(const Box& a, const Box& b, double threshold) {
  float shared = 1;
  for (std::size_t axis = 0; axis < 2; ++axis)
    shared *= std::max(std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]), 0.0F);
  return shared > 0 && shared / (a.area() + b.area() - shared) > threshold;
}

void non_max_suppression(const op::NonMaxSuppression& op, Call& call) {
  require_rank(call, 1, 3, 3);
  refuse_to_rank_nan(call);
  const std::int64_t classes = call.shape(1)[1];
  const std::int64_t count = call.shape(1)[2];
  require(call.shape(0) == Shape{call.shape(1)[0], count, 4}, "boxes {} do not fit scores {}", to_string(call.shape(0)),
          to_string(call.shape(1)));
  const auto given = [&](std::size_t input) { return call.has(input) && call.tensor(input).size() > 0; };
  const std::int64_t most = given(2) ? call.integer(2) : 0;
  const double overlap = given(3) ? call.real(3) : 0;
  const double least = given(4) ? call.real(4) : -HUGE_VAL;
  std::vector<std::int64_t> selected;
  for (std::int64_t list = 0; list * count < call.tensor(1).size(); ++list) {
    const auto scores = call.reals(1).subspan(list * count, count);
    std::vector<std::pair<double, std::int64_t>> order;
    for (std::int64_t i = 0; i < count; ++i) {
      if (scores[i] > least || (!given(4) && !std::isnan(scores[i]))) order.emplace_back(-scores[i], i);
    }
    std::ranges::sort(order);
    std::vector<Box> kept;
    for (const auto& [score, i] : order) {
      if (std::ssize(kept) >= most) break;
      const Box box = box_of(call.reals(0).subspan((list / classes * count + i) * 4, 4), op.centred);
      if (std::ranges::any_of(kept, [&](const Box& other) { return overlap_exceeds(box, other, overlap); })) continue;
      kept.push_back(box);
      selected.insert(selected.end(), {list / classes, list % classes, i});
    }
  }
  call.set(0, Tensor::of_integers(DType::Int64, {std::ssize(selected) / 3, 3}, selected));
}

/// Along one axis of a region: the two taps of each sample, bin after bin.
struct Samples {
  std::int64_t per_bin = 0;
  std::vector<std::array<Tap, 2>> taps;
};

template <class Real>
Samples samples_of(const op::RoiAlign& op, double from, double to, std::int64_t bins, std::int64_t extent) {
  const auto scaled = [&](double at) { return static_cast<Real>(at * op.scale) - (op.half_pixel ? Real{0.5} : 0); };
  const Real size = op.half_pixel ? scaled(to) - scaled(from) : std::max<Real>(scaled(to) - scaled(from), 1);
  const Real bin = size / static_cast<Real>(bins);
  const double per_bin = op.samples > 0 ? static_cast<double>(op.samples) : std::ceil(bin);
  require(std::isfinite(size) && per_bin < 0x1p14, "the region from {} to {} is too large", from, to);
  Samples samples{static_cast<std::int64_t>(std::max(per_bin, 0.0))};
  const auto last = static_cast<double>(extent - 1);
  for (std::int64_t i = 0; i < bins * samples.per_bin; ++i) {
    const double at = scaled(from) + (static_cast<double>(i) + 0.5) * bin / per_bin;
    const double inside = at < -1 || at > last + 1 ? 0 : 1;
    const double clamped = std::clamp(at, 0.0, last);
    const auto low = static_cast<std::int64_t>(clamped);
    const double fraction = clamped - std::floor(clamped);
    samples.taps.push_back({{{low, inside * (1 - fraction)}, {std::min(low + 1, extent - 1), inside * fraction}}});
  }
  return samples;
}

double larger(double a, double b) { return std::isnan(b) ? b : std::max(a, b); }

/// ONNX's maximum is over the weighted corners of all samples, not over the samples.
double pool_bin(const op::RoiAlign& op, std::span<const std::array<Tap, 2>> rows,
                std::span<const std::array<Tap, 2>> columns, const double* image, std::int64_t width) {
  if (rows.empty() || columns.empty()) return 0;
  double result = op.maximum ? -HUGE_VAL : 0;
  for (const auto& row : rows) {
    for (const auto& column : columns) {
      for (std::size_t corner = 0; corner < 4; ++corner) {
        const Tap& y = row[corner / 2];
        const Tap& x = column[corner % 2];
        const double term = y.weight * x.weight * image[y.index * width + x.index];
        result = op.maximum ? larger(result, term) : result + term;
      }
    }
  }
  return op.maximum ? result : result / static_cast<double>(rows.size() * columns.size());
}

std::int64_t batch_index(double index, const Shape& shape) {
  require(index >= 0 && index < static_cast<double>(shape[0]), "batch index {} is out of range", index);
  return static_cast<std::int64_t>(index);
}

void roi_align(const op::RoiAlign& op, Call& call) {
  const Shape& shape = call.shape(0);
  const std::int64_t plane = shape[2] * shape[3];
  const auto x = call.reals(0);
  const auto regions = call.reals(1);
  const auto items = call.reals(2);
  const std::span<double> y = call.real_output();
  const std::span<double> scales = call.scales();
  if (y.empty()) return;
  const std::vector<double> largest = largest_per_plane(x, plane);
  const auto sample = call.tensor(1).declared() == DType::Float64 ? samples_of<double> : samples_of<float>;
  parallel_for(std::ssize(items), 1, [&](std::int64_t region, std::int64_t /*end*/) {
    const auto corners = regions.subspan(4 * region, 4);
    const Samples rows = sample(op, corners[1], corners[3], op.height, shape[2]);
    const Samples columns = sample(op, corners[0], corners[2], op.width, shape[3]);
    const std::int64_t first = batch_index(items[region], shape) * shape[1];
    std::int64_t i = region * shape[1] * op.height * op.width;
    for (std::int64_t image = first; image < first + shape[1]; ++image) {
      for (std::int64_t bin = 0; bin < op.height * op.width; ++bin, ++i) {
        y[i] = pool_bin(op, std::span(rows.taps).subspan(bin / op.width * rows.per_bin, rows.per_bin),
                        std::span(columns.taps).subspan(bin % op.width * columns.per_bin, columns.per_bin),
                        &x[image * plane], shape[3]);
        scales[i] = largest[image] * static_cast<double>(shape[2] + shape[3] + 8);
      }
    }
  });
  if (!op.maximum) return;
  write_reals(call.output(), 0, y);
  leave_nan_open(call);
}

/// The pixels [begin, end) of one bin, with its size computed in the arithmetic of Real.
template <class Real>
std::array<std::int64_t, 2> bin_bounds(double from, double to, std::int64_t bin, std::int64_t bins,
                                       std::int64_t extent) {
  const auto size = static_cast<Real>(std::fmax(to - from + 1, 1));
  const auto edge = [&](std::int64_t i) {
    if constexpr (std::is_same_v<Real, float>) return static_cast<Real>(i) * (size / static_cast<Real>(bins));
    return static_cast<Real>(i) * size / static_cast<Real>(bins);
  };
  const auto pixel = [&](double at) {
    return static_cast<std::int64_t>(std::fmin(std::fmax(from + at, 0), static_cast<double>(extent)));
  };
  return {pixel(std::floor(edge(bin))), pixel(std::ceil(edge(bin + 1)))};
}

template <class Real>
double largest_in_bin(const op::MaxRoiPool& op, const double* region, const Shape& at, const double* image,
                      const Shape& shape) {
  const auto corner = [&](int i) { return std::round(static_cast<float>(region[i] * op.scale)); };
  const auto rows = bin_bounds<Real>(corner(2), corner(4), at[2], op.height, shape[2]);
  const auto columns = bin_bounds<Real>(corner(1), corner(3), at[3], op.width, shape[3]);
  double largest = rows[0] < rows[1] && columns[0] < columns[1] ? -HUGE_VAL : 0;
  for (std::int64_t row = rows[0]; row < rows[1]; ++row) {
    for (std::int64_t column = columns[0]; column < columns[1]; ++column)
      largest = larger(largest, image[row * shape[3] + column]);
  }
  return largest;
}

void max_roi_pool(const op::MaxRoiPool& op, Call& call) {
  const Shape& shape = call.shape(0);
  const std::span<double> y = call.real_output();
  std::vector<double> low(y.size());
  std::vector<double> high(y.size());
  for (std::int64_t i = 0; i < std::ssize(y); ++i) {
    const Shape at = unravel(i, call.output_shape());
    const double* region = &call.reals(1)[5 * at[0]];
    const double* image = &call.reals(0)[(batch_index(region[0], shape) * shape[1] + at[1]) * shape[2] * shape[3]];
    // An edge that lies exactly between two pixels may take in one more once the bin's size is rounded.
    const double exact = largest_in_bin<double>(op, region, at, image, shape);
    const double rounded = largest_in_bin<float>(op, region, at, image, shape);
    y[i] = takes_other_reading(call.rounding()) ? rounded : exact;
    const bool open = std::isnan(exact) || std::isnan(rounded);
    low[i] = open ? -HUGE_VAL : std::min(exact, rounded);
    high[i] = open ? HUGE_VAL : std::max(exact, rounded);
  }
  call.budget() = {};
  if (low == high || call.rounding().shadow) return;
  call.budget() = {.low = Tensor::of_reals(call.tensor(0).dtype(), call.output_shape(), low),
                   .high = Tensor::of_reals(call.tensor(0).dtype(), call.output_shape(), high)};
}

const Kernels kKernels{kernel(non_max_suppression), kernel(roi_align), kernel(max_roi_pool)};

}  // namespace
}  // namespace nodediff::cpu
