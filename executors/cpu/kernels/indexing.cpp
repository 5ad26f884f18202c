#include "engine/ir/ops/indexing.h"

#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cpu/kernels/budgets.h"
#include "executors/cpu/kernels/ranking.h"
#include "executors/cpu/kernels/strided.h"

namespace nodediff::cpu {
namespace {

using Positions = std::vector<std::int64_t>;

std::int64_t resolve_index(std::int64_t index, std::int64_t extent) {
  if (index < -extent || index >= extent) fail("index {} is out of range for an extent of {}", index, extent);
  return index < 0 ? index + extent : index;
}

void gather(const op::Gather& op, Call& call) {
  const std::int64_t axis = resolve_axis(op.axis, call.rank(0));
  Positions positions = call.list(1);
  for (std::int64_t& position : positions) position = resolve_index(position, call.shape(0)[axis]);
  call.set(0, take(call.tensor(0), axis, positions).reshaped(call.output_shape()));
}

/// The element of the data that each index of GatherElements or ScatterElements stands for.
Positions element_positions(const Call& call, std::int64_t axis) {
  axis = resolve_axis(axis, call.rank(0));
  const Shape& shape = call.shape(1);
  Shape strides = dense_strides(call.shape(0));
  const std::int64_t stride = std::exchange(strides[axis], 0);
  Positions positions = call.list(1);
  Shape at(shape.size());
  std::int64_t base = 0;
  for (std::int64_t& position : positions) {
    position = base + resolve_index(position, call.shape(0)[axis]) * stride;
    for (std::size_t other = shape.size(); other-- > 0; at[other] = 0) {
      base += strides[other];
      if (++at[other] < shape[other]) break;
      base -= strides[other] * shape[other];
    }
  }
  return positions;
}

/// The slices that the rows of coordinates of GatherND or ScatterND stand for.
struct Slices {
  Positions positions;
  std::int64_t length;
};

Slices coordinate_slices(const Call& call, std::int64_t batch_dims) {
  const Shape& data = call.shape(0);
  const Shape& shape = call.shape(1);
  const std::int64_t depth = shape.back();
  const Positions coordinates = call.list(1);
  const std::int64_t per_batch = extent_of(shape, batch_dims, call.rank(1) - 1);
  Slices slices{{}, extent_of(data, batch_dims + depth, call.rank(0))};
  const std::int64_t rows = slices.length == 0 && depth == 0 ? 0 : extent_of(shape, 0, call.rank(1) - 1);
  for (std::int64_t row = 0; row < rows; ++row) {
    std::int64_t position = row / per_batch;
    for (std::int64_t i = 0; i < depth; ++i)
      position = position * data[batch_dims + i] + resolve_index(coordinates[row * depth + i], data[batch_dims + i]);
    slices.positions.push_back(position);
  }
  return slices;
}

void gather_elements(const op::GatherElements& op, Call& call) {
  const Tensor& x = call.tensor(0);
  copy_blocks(x.bytes(), element_positions(call, op.axis), width_of(x.dtype()), call.output().bytes());
}

void gather_nd(const op::GatherND& op, Call& call) {
  const Tensor& y = call.output();
  const Slices slices = coordinate_slices(call, op.batch_dims);
  copy_blocks(call.tensor(0).bytes(), slices.positions, slices.length * width_of(y.dtype()), y.bytes());
}

/// Writes the slices of `updates` into `y`, the last of several for one place winning.
void overwrite(const Slices& slices, const Tensor& updates, const Tensor& y, Call& call) {
  const std::size_t bytes = slices.length * width_of(y.dtype());
  if (bytes == 0) return;
  std::vector<bool> written(y.size() / slices.length);
  Positions contested;
  for (std::size_t i = 0; i < slices.positions.size(); ++i) {
    const std::int64_t position = slices.positions[i];
    std::memcpy(y.bytes() + position * bytes, updates.bytes() + i * bytes, bytes);
    for (std::int64_t k = 0; written[position] && k < slices.length; ++k)
      contested.push_back(position * slices.length + k);
    written[position] = true;
  }
  if (is_real(y.dtype()) || is_integer(y.dtype()) || y.dtype() == DType::Bool) leave_open(call, 0, contested);
}

void reduce_integers(op::ScatterReduction reduction, const Slices& slices, Call& call) {
  using enum op::ScatterReduction;
  const std::span<std::int64_t> values = call.integer_output();
  std::ranges::copy(call.integers(0), values.begin());
  const std::int64_t flip = call.dtype(0) == DType::UInt64 ? INT64_MIN : 0;
  auto update = call.integers(2).begin();
  for (const std::int64_t position : slices.positions) {
    for (std::int64_t& value : values.subspan(position * slices.length, slices.length)) {
      const std::int64_t other = *update++;
      if (reduction == Add) {
        __builtin_add_overflow(value, other, &value);
      } else if (reduction == Mul) {
        __builtin_mul_overflow(value, other, &value);
      } else if (((value ^ flip) < (other ^ flip)) == (reduction == Max)) {
        value = other;
      }
    }
  }
}

void reduce_reals(op::ScatterReduction reduction, const Slices& slices, Call& call) {
  using enum op::ScatterReduction;
  const std::span<double> values = call.real_output();
  std::ranges::copy(call.reals(0), values.begin());
  std::vector<double> counts(values.size());
  std::vector<double> magnitudes(values.size());
  auto update = call.reals(2).begin();
  for (const std::int64_t position : slices.positions) {
    for (std::int64_t i = position * slices.length; i < (position + 1) * slices.length; ++i) {
      const double other = *update++;
      magnitudes[i] += std::fabs(other) + (counts[i]++ == 0 ? std::fabs(values[i]) : 0);
      if (reduction == Add) {
        values[i] += other;
      } else if (reduction == Mul) {
        values[i] *= other;
      } else if (std::isnan(other) || (reduction == Max ? other > values[i] : other < values[i])) {
        values[i] = other;
      }
    }
  }
  call.budget() = {};
  if (reduction != Add && reduction != Mul) {
    write_reals(call.output(), 0, values);
    return leave_nan_open(call);
  }
  // The updates come in any order, and each is rounded into the output's own type: the worst case.
  const double per_update = units_of(call.dtype(0), call.dtype(0)) / kSigmas;
  const std::span<double> scales = call.scales();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (counts[i] == 0) continue;
    scales[i] =
        std::fabs(values[i]) + (counts[i] - 1) * per_update * (reduction == Add ? magnitudes[i] : std::fabs(values[i]));
  }
}

void scatter(op::ScatterReduction reduction, const Slices& slices, Call& call) {
  if (reduction != op::ScatterReduction::None)
    return is_real(call.dtype(0)) ? reduce_reals(reduction, slices, call) : reduce_integers(reduction, slices, call);
  const Tensor& y = call.output();
  Strided::broadcast(call.tensor(0), y.shape()).copy_to(y);
  overwrite(slices, call.tensor(2), y, call);
}

void scatter_elements(const op::ScatterElements& op, Call& call) {
  scatter(op.reduction, {element_positions(call, op.axis), 1}, call);
}

void scatter_nd(const op::ScatterND& op, Call& call) { scatter(op.reduction, coordinate_slices(call, 0), call); }

void one_hot(const op::OneHot& op, Call& call) {
  const Tensor& y = call.output();
  const Tensor& values = call.tensor(2);
  const std::int64_t axis = resolve_axis(op.axis, y.rank());
  const std::int64_t depth = y.shape()[axis];
  const std::int64_t inner = extent_of(y.shape(), axis + 1, y.rank());
  const std::size_t width = width_of(y.dtype());
  Strided(values, {y.size()}, {0}).copy_to(y);
  const std::span<const std::int64_t> indices = call.integers(0);
  const bool wraps = op.wraps && is_signed(call.dtype(0));
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) {
    const std::int64_t index = indices[i] < 0 && wraps ? indices[i] + depth : indices[i];
    if (index < 0 || index >= depth) continue;
    std::memcpy(y.bytes() + ((i / inner * depth + index) * inner + i % inner) * width, values.bytes() + width, width);
  }
}

/// Input 0 and an axis counted from the front, or without one the input flattened and its only axis.
std::pair<Tensor, std::int64_t> along_or_flat(const Call& call, std::optional<std::int64_t> axis) {
  const Tensor& x = call.tensor(0);
  if (axis) return {x, resolve_axis(*axis, x.rank())};
  return {x.reshaped({x.size()}), 0};
}

Positions true_positions(const Tensor& tensor) {
  Positions positions;
  const Tensor flags = tensor.dtype() == DType::String ? Tensor() : convert(tensor, DType::Bool);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    if (flags ? flags.span<const std::uint8_t>()[i] != 0 : !tensor.span<const std::string*>()[i]->empty())
      positions.push_back(i);
  }
  return positions;
}

void compress(const op::Compress& op, Call& call) {
  require_rank(call, 1, 1, 1);
  const auto [x, axis] = along_or_flat(call, op.axis);
  const Positions positions = true_positions(call.tensor(1));
  if (!positions.empty()) resolve_index(positions.back(), x.shape()[axis]);
  call.set(0, take(x, axis, positions));
}

void non_zero(const op::NonZero& /*op*/, Call& call) {
  const Shape& shape = call.shape(0);
  const Positions positions = true_positions(call.tensor(0));
  call.declare(0, {DType::Int64, {call.rank(0), std::ssize(positions)}});
  const std::span<std::int64_t> coordinates = call.output().span<std::int64_t>();
  for (std::size_t i = 0; i < positions.size(); ++i) {
    std::int64_t rest = positions[i];
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
      coordinates[axis * positions.size() + i] = rest % shape[axis];
  }
}

/// Strings as integers in the same order.
Tensor ranks_of(const Tensor& strings) {
  const auto texts = strings.span<const std::string* const>();
  const auto by_text = [](const std::string* a, const std::string* b) { return *a < *b; };
  std::vector<const std::string*> sorted(texts.begin(), texts.end());
  std::ranges::sort(sorted, by_text);
  Positions ranks;
  for (const std::string* text : texts)
    ranks.push_back(std::ranges::lower_bound(sorted, text, by_text) - sorted.begin());
  return Tensor::of_integers(DType::Int64, strings.shape(), ranks);
}

void unique(const op::Unique& op, Call& call) {
  refuse_to_rank_nan(call);
  const auto [x, axis] = along_or_flat(call, op.axis);
  Positions others(x.rank());
  std::iota(others.begin(), others.end(), 0);
  others.erase(others.begin() + axis);
  const Rows rows(x.shape(), others);
  const Tensor table(DType::Int64, {rows.count(), rows.length()});
  const std::span<std::int64_t> keys = table.span<std::int64_t>();
  rows.of(x.dtype() == DType::String ? ranks_of(x) : x).read_keys(0, keys);
  const auto precedes = [&](std::int64_t a, std::int64_t b) {
    return std::ranges::lexicographical_compare(keys.subspan(a * rows.length(), rows.length()),
                                                keys.subspan(b * rows.length(), rows.length()));
  };

  // Each slice first points at the earliest equal one, and then at that one's place in the output.
  const Tensor inverse(DType::Int64, {rows.count()});
  const std::span<std::int64_t> owners = inverse.span<std::int64_t>();
  Positions order(rows.count());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), precedes);
  Positions firsts;
  for (const std::int64_t slice : order) {
    if (firsts.empty() || precedes(firsts.back(), slice)) firsts.push_back(slice);
    owners[slice] = firsts.back();
  }
  if (!op.sorted) std::sort(firsts.begin(), firsts.end());
  Positions places(rows.count());
  for (std::int64_t place = 0; place < std::ssize(firsts); ++place) places[firsts[place]] = place;
  Positions counts(firsts.size());
  for (std::int64_t& owner : owners) ++counts[owner = places[owner]];

  call.set(0, take(x, axis, firsts));
  call.set(1, Tensor::of_integers(DType::Int64, {std::ssize(firsts)}, firsts));
  call.set(2, inverse);
  call.set(3, Tensor::of_integers(DType::Int64, {std::ssize(counts)}, counts));
}

const Kernels kKernels{kernel(gather, true),     kernel(gather_elements), kernel(gather_nd),
                       kernel(scatter_elements), kernel(scatter_nd),      kernel(one_hot),
                       kernel(compress),         kernel(non_zero),        kernel(unique)};

}  // namespace
}  // namespace nodediff::cpu
