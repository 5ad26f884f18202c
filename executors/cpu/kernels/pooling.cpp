#include "engine/ir/ops/pooling.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cpu/kernels/ranking.h"
#include "executors/cpu/kernels/reduction.h"
#include "executors/cpu/kernels/vector_math.h"

namespace nodediff::cpu {
namespace {

using Axes = std::vector<op::SlidingAxis>;

constexpr double kLeast = -std::numeric_limits<double>::infinity();

/// The integers i in [0, count) for which start + i step lies in [low, high).
struct Span {
  std::int64_t first;
  std::int64_t end;

  Span(std::int64_t start, std::int64_t step, std::int64_t count, std::int64_t low, std::int64_t high)
      : first(start >= low ? 0 : (low - start + step - 1) / step),
        end(std::max(first, start >= high ? 0 : std::min(count, (high - start + step - 1) / step))) {}
};

/// Calls `visit` with the row-major position of each input element that the window at an output position covers.
/// Positions count over the first `rank` spatial axes and whatever precedes them.
template <class Visit>
void for_window(const Axes& axes, std::size_t rank, std::int64_t output, std::int64_t stride, std::int64_t offset,
                const Visit& visit) {
  if (rank == 0) return visit(offset + output * stride);
  const op::SlidingAxis& axis = axes[rank - 1];
  const std::int64_t start = output % axis.output * axis.stride - axis.pad_begin;
  const Span taps(start, axis.dilation, axis.kernel, 0, axis.input);
  for (std::int64_t tap = taps.first; tap < taps.end; ++tap)
    for_window(axes, rank - 1, output / axis.output, stride * axis.input,
               offset + (start + tap * axis.dilation) * stride, visit);
}

/// The same over all axes, in ascending order.
void list_window(const Axes& axes, std::int64_t output, std::vector<std::int64_t>& positions) {
  positions.clear();
  for_window(axes, axes.size(), output, 1, 0, [&](std::int64_t position) { positions.push_back(position); });
  std::sort(positions.begin(), positions.end());
}

Terms window_terms(const Axes& axes, const Tensor& x) {
  return [axes, x](std::int64_t output, Sum& sum) {
    const op::SlidingAxis& last = axes.back();
    const std::int64_t start = output % last.output * last.stride - last.pad_begin;
    const Span taps(start, last.dilation, last.kernel, 0, last.input);
    for_window(axes, axes.size() - 1, output / last.output, 1, 0, [&](std::int64_t line) {
      for (std::int64_t tap = taps.first; tap < taps.end; ++tap)
        sum.terms.push_back(real_at(x, line * last.input + start + tap * last.dilation));
    });
  };
}

std::int64_t window_size(const Axes& axes) {
  std::int64_t size = 1;
  for (const op::SlidingAxis& axis : axes) size *= std::min(axis.kernel, axis.input);
  return size;
}

std::int64_t column_major_position(const Axes& axes, std::int64_t position) {
  std::int64_t plane = 1;
  std::int64_t inside = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend(); position /= axis++->input) {
    inside = inside * axis->input + position % axis->input;
    plane *= axis->input;
  }
  return position * plane + inside;
}

void max_pool_plainly(const op::MaxPool& op, const Axes& axes, Call& call) {
  const Tensor& x = call.tensor(0);
  const Tensor& y = call.output();
  const auto indices = op.has_indices ? call.output(1).span<std::int64_t>() : std::span<std::int64_t>();
  parallel_for(y.size(), kChunk, [&](std::int64_t begin, std::int64_t end) {
    std::vector<std::int64_t> positions;
    for (std::int64_t output = begin; output < end; ++output) {
      double largest = kLeast;
      std::int64_t best = -1;
      list_window(axes, output, positions);
      for (const std::int64_t position : positions) {
        const double value = real_at(x, position);
        if (best >= 0 && (value <= largest || std::isnan(largest))) continue;
        largest = value;
        best = position;
      }
      write_reals(y, output, {&largest, 1});
      if (op.has_indices) indices[output] = op.column_major && best >= 0 ? column_major_position(axes, best) : best;
    }
  });
  op.has_indices ? leave_nan_open(call, {1}) : leave_nan_open(call);
}

/// Pools one line of the output at a time: first the input lines under the window into one, and then along that.
class LinePool {
 public:
  LinePool(const Axes& axes, const Tensor& x)
      : axes_(axes), x_(x), line_(axes.back().input), merged_(axes.back().input), results_(axes.back().output) {}

  /// Otherwise most taps would lie in the padding.
  static bool suits(const Axes& axes) { return axes.back().kernel <= axes.back().input; }

  /// `fold(a, b, stride)` folds b[i stride] into each a[i], which starts as `identity`. With `squared`, the elements
  /// are squared first.
  template <class Fold>
  std::span<double> pool(std::int64_t output_line, double identity, bool squared, const Fold& fold) {
    const op::SlidingAxis& last = axes_.back();
    std::ranges::fill(merged_, identity);
    for_window(axes_, axes_.size() - 1, output_line, 1, 0, [&](std::int64_t input_line) {
      read_reals(x_, input_line * last.input, line_);
      for (std::size_t i = 0; squared && i < line_.size(); ++i) line_[i] *= line_[i];
      fold(merged_, line_.data(), 1);
    });
    std::ranges::fill(results_, identity);
    for (std::int64_t tap = 0; tap < last.kernel; ++tap) {
      const std::int64_t start = tap * last.dilation - last.pad_begin;
      const Span reached(start, last.stride, last.output, 0, last.input);
      if (reached.first == reached.end) continue;
      fold(std::span(results_).subspan(reached.first, reached.end - reached.first),
           &merged_[start + reached.first * last.stride], last.stride);
    }
    return results_;
  }

 private:
  const Axes& axes_;
  const Tensor& x_;
  std::vector<double> line_;
  std::vector<double> merged_;
  std::vector<double> results_;
};

void max_pool(const op::MaxPool& op, Call& call) {
  const Axes axes = op.sliding.resolve(call.shape(0));
  const Tensor& y = call.output();
  if (op.has_indices || !LinePool::suits(axes) || y.size() == 0) return max_pool_plainly(op, axes, call);
  const std::int64_t length = axes.back().output;
  const auto keep_largest = [](std::span<double> a, const double* b, std::int64_t stride) {
    keep_extreme(true, a, b, stride);
  };
  parallel_for(y.size() / length, 8 * kChunk / length, [&](std::int64_t begin, std::int64_t end) {
    LinePool lines(axes, call.tensor(0));
    for (std::int64_t line = begin; line < end; ++line)
      write_reals(y, line * length, lines.pool(line, kLeast, false, keep_largest));
  });
  leave_nan_open(call);
}

/// How many elements of the input, and of its padding if `padded`, the window at an output position covers.
double covered(std::span<const op::SlidingAxis> axes, bool padded, std::int64_t output) {
  double count = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); output /= axis++->output) {
    const Span taps(output % axis->output * axis->stride - axis->pad_begin, axis->dilation, axis->kernel,
                    padded ? -axis->pad_begin : 0, axis->input + (padded ? axis->pad_end : 0));
    count *= static_cast<double>(taps.end - taps.first);
  }
  return count;
}

void average_pool(const op::AveragePool& op, Call& call) {
  const Axes axes = op.sliding.resolve(call.shape(0));
  const bool padded = op.count_padding;
  Terms terms = [axes, padded, elements = window_terms(axes, call.tensor(0))](std::int64_t output, Sum& sum) {
    elements(output, sum);
    scale_and_shift(sum.terms, 1 / covered(axes, padded, output), 0);
  };
  if (call.dtype(0) == DType::Float64 || !LinePool::suits(axes) || element_count(call.output_shape()) == 0)
    return call.sums(0, window_size(axes), std::move(terms));

  const Tensor& y = call.output();
  const Tensor squares = call.rounding().values_only ? Tensor() : Tensor(DType::Float32, y.shape());
  const std::int64_t length = axes.back().output;
  std::vector<double> shares(length);
  for (std::int64_t i = 0; i < length; ++i) shares[i] = 1 / std::max(1.0, covered({&axes.back(), 1}, padded, i));
  parallel_for(y.size() / length, 8 * kChunk / length, [&](std::int64_t begin, std::int64_t end) {
    LinePool lines(axes, call.tensor(0));
    for (std::int64_t line = begin; line < end; ++line) {
      const double share = 1 / std::max(1.0, covered(std::span(axes).first(axes.size() - 1), padded, line));
      const auto divided = [&](std::span<double> values) {
        combine(op::Binary::Kind::Mul, values, shares.data());
        scale_and_shift(values, share, 0);
        return values;
      };
      write_reals(y, line * length, divided(lines.pool(line, 0, false, add_into)));
      if (squares) write_reals(squares, line * length, divided(divided(lines.pool(line, 0, true, add_into))));
    }
  });
  call.budget() = {.terms = std::move(terms), .count = window_size(axes), .squares = squares};
}

void lp_pool(const op::LpPool& op, Call& call) {
  const Axes axes = op.sliding.resolve(call.shape(0));
  norms(call, op.p, window_size(axes), window_terms(axes, call.tensor(0)));
}

void global_pool(const op::GlobalPool& op, Call& call) {
  using enum op::GlobalPool::Kind;
  std::vector<std::int64_t> axes(call.rank(0) - 2);
  std::iota(axes.begin(), axes.end(), 2);
  const Rows rows(call.shape(0), axes);
  if (op.kind == Lp) return norms(call, op.p, rows.length(), row_terms(rows, call.tensor(0)));
  reduce_rows(op.kind == Max ? op::Reduce::Kind::Max : op::Reduce::Kind::Mean, rows, call);
  if (op.kind == Max) leave_nan_open(call);
}

void max_unpool(const op::MaxUnpool& op, Call& call) {
  const Tensor& x = call.tensor(0);
  const Tensor y = Tensor::zeros(x.dtype(), call.output_shape());
  const Shape natural = op.natural_shape(x.shape());
  const std::int64_t count = element_count(natural);
  const Shape strides = dense_strides(y.shape());
  const std::size_t width = width_of(x.dtype());
  const std::byte* next = x.bytes();
  for (const std::int64_t index : call.integers(1)) {
    if (index < 0 || index >= count)
      unsupported("index {} lies outside shape {}, where it is undefined", index, to_string(natural));
    const Shape position = unravel(index, natural);
    if (!std::ranges::equal(position, y.shape(), std::less()))
      unsupported("index {} lies outside the output shape {}, where it is undefined", index, to_string(y.shape()));
    const std::int64_t offset = std::inner_product(position.begin(), position.end(), strides.begin(), std::int64_t{0});
    std::memcpy(y.bytes() + offset * width, next, width);
    next += width;
  }
  call.set(0, y.declared_as(x.declared()));
}

const Kernels kKernels{kernel(max_pool, true), kernel(average_pool, true), kernel(lp_pool, true),
                       kernel(global_pool, true), kernel(max_unpool)};

}  // namespace
}  // namespace nodediff::cpu
