#include "executors/cpu/kernels/reduction.h"

#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "executors/cpu/kernels/budgets.h"
#include "executors/cpu/kernels/ranking.h"
#include "executors/cpu/kernels/vector_math.h"

namespace nodediff::cpu {
namespace {

using Kind = op::Reduce::Kind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Calls `use` with each chunk of one row.
template <class T, class Use>
void for_row(const Strided& source, std::int64_t row, std::int64_t length, const Use& use) {
  std::array<T, kChunk> buffer;
  for (std::int64_t done = 0; done < length; done += kChunk) {
    const std::span chunk(buffer.data(), std::min(kChunk, length - done));
    source.read(row * length + done, chunk);
    use(chunk);
  }
}

void to_terms(Kind kind, std::span<double> values) {
  if (kind != Kind::L1 && kind != Kind::SumSquare) return;
  for (double& value : values) value = kind == Kind::L1 ? std::fabs(value) : value * value;
}

void add_rows(Kind kind, const Rows& rows, Call& call) {
  const std::int64_t length = rows.length();
  const double divisor = kind == Kind::Mean ? static_cast<double>(length) : 1;
  Terms terms = [kind, divisor, elements = row_terms(rows, call.tensor(0))](std::int64_t row, Sum& sum) {
    elements(row, sum);
    to_terms(kind, sum.terms);
    for (double& term : sum.terms) term /= divisor;
  };
  if (call.dtype(0) == DType::Float64 && length > 0) return call.sums(0, length, std::move(terms));

  const Strided x = rows.of(call.tensor(0));
  const Tensor& y = call.output();
  const Tensor squares(DType::Float32, y.shape());
  rows.for_ranges([&](std::int64_t first, std::int64_t end) {
    Reals totals(end - first);
    for (std::int64_t row = first; row < end; ++row) {
      Moments all;
      for_row<double>(x, row, length, [&](std::span<double> chunk) {
        to_terms(kind, chunk);
        const Moments part = moments_of(chunk);
        all = {all.total + part.total, all.squares + part.squares};
      });
      totals[row - first] = all.total / divisor;
      squares.span<float>()[row] = static_cast<float>(all.squares / (divisor * divisor));
    }
    write_reals(y, first, totals);
  });
  if (length > 0) call.budget() = {.terms = std::move(terms), .count = length, .squares = squares};
  if (divisor == 0) leave_open(call, 0, convert(y, DType::Bool));
}

void extreme_of_rows(bool largest, const Rows& rows, Call& call) {
  const Strided x = rows.of(call.tensor(0));
  const Tensor& y = call.output();
  const double sign = largest ? 1 : -1;
  rows.for_ranges([&](std::int64_t first, std::int64_t end) {
    Reals extremes;
    for (std::int64_t row = first; row < end; ++row) {
      double extreme = -kInfinity;
      for_row<double>(x, row, rows.length(), [&](std::span<double> chunk) {
        if (!largest) scale_and_shift(chunk, sign, 0);
        // Squares are never negative, so their sum is NaN only if an element is.
        const double part = std::isnan(moments_of(chunk).squares) ? NAN : largest_of(chunk);
        if (part > extreme || std::isnan(part)) extreme = part;
      });
      extremes.push_back(sign * extreme);
    }
    write_reals(y, first, extremes);
  });
}

void multiply_rows(const Rows& rows, Call& call) {
  const Strided x = rows.of(call.tensor(0));
  const std::span<double> products = call.real_output();
  rows.for_each([&](std::int64_t row) {
    double product = 1;
    for_row<double>(x, row, rows.length(), [&](std::span<double> chunk) {
      for (const double value : chunk) product *= value;
    });
    products[row] = product;
  });
  // Relative errors add up as a random walk.
  if (is_real(call.dtype(0))) call.budget().relative = std::sqrt(static_cast<double>(rows.length()) / 3 + 1);
}

void log_of_sums(bool exponentiates, const Rows& rows, Call& call) {
  const Terms elements = row_terms(rows, call.tensor(0));
  const std::span<double> values = call.real_output();
  const std::span<double> scales = is_real(call.dtype(0)) ? call.scales() : std::span<double>();
  rows.for_ranges([&](std::int64_t first, std::int64_t end) {
    Sum sum;
    for (std::int64_t row = first; row < end; ++row) {
      elements(row, sum);
      const double largest = exponentiates ? largest_of(sum.terms) : 0;
      const double shift = std::isfinite(largest) ? largest : 0;
      for (double& term : sum.terms) term = exponentiates ? std::exp(term - shift) : term;
      const double total = moments_of(sum.terms).total;
      values[row] = std::log(total) + shift;
      if (scales.empty() || call.rounding().values_only || !std::isfinite(values[row])) continue;
      // The sum's relative error becomes an absolute one. The logarithm and the shift add their own.
      scales[row] = refined_scale(sum, call.dtype(0)) / total + 1 + std::fabs(shift) + std::fabs(std::log(total));
    }
  });
  if (is_real(call.dtype(0))) return;
  write_reals(call.output(), 0, values);
  leave_open_where(call, 0, [&](std::int64_t i) { return !std::isfinite(values[i]); });
}

/// Exact, keeping the low bits.
void reduce_integers(Kind kind, const Rows& rows, Call& call) {
  using Wide = __int128;
  const DType dtype = call.dtype(0);
  const Strided x = rows.of(call.tensor(0));
  const Tensor& y = call.output();
  const bool has_sign = is_signed(dtype);
  const Wide highest = dtype == DType::Bool ? 1 : (Wide{1} << (bits_of(dtype) - (has_sign ? 1 : 0))) - 1;
  const Wide lowest = has_sign ? -highest - 1 : 0;
  const Tensor open = Tensor::zeros(DType::Bool, y.shape());
  rows.for_ranges([&](std::int64_t first, std::int64_t end) {
    Integers results;
    for (std::int64_t row = first; row < end; ++row) {
      Wide result = kind == Kind::Max ? lowest : kind == Kind::Min ? highest : kind == Kind::Prod ? 1 : 0;
      bool overflows = false;
      for_row<std::int64_t>(x, row, rows.length(), [&](std::span<std::int64_t> chunk) {
        for (const std::int64_t bits : chunk) {
          Wide value = has_sign ? Wide{bits} : Wide{static_cast<std::uint64_t>(bits)};
          if (kind == Kind::L1 && value < 0) value = -value;
          if (kind == Kind::SumSquare) overflows |= __builtin_mul_overflow(value, value, &value);
          if (kind == Kind::Max || kind == Kind::Min) {
            result = kind == Kind::Max ? std::max(result, value) : std::min(result, value);
          } else {
            overflows |= kind == Kind::Prod ? __builtin_mul_overflow(result, value, &result)
                                            : __builtin_add_overflow(result, value, &result);
          }
          overflows |= result < lowest || result > highest;
        }
      });
      // A mean depends on the width of the sum, once that overflows.
      open.span<bool>()[row] = kind == Kind::Mean && (overflows || rows.length() == 0);
      if (kind == Kind::Mean && rows.length() > 0) result /= rows.length();
      results.push_back(static_cast<std::int64_t>(result));
    }
    write_integers(y, first, results);
  });
  leave_open(call, 0, open);
}

void reduce(const op::Reduce& op, Call& call) {
  const Rows rows(call.shape(0), op.resolve(call));
  const bool real =
      is_real(call.dtype(0)) || op.kind == Kind::L2 || op.kind == Kind::LogSum || op.kind == Kind::LogSumExp;
  real ? reduce_rows(op.kind, rows, call) : reduce_integers(op.kind, rows, call);
}

void arg_extreme(const op::ArgExtreme& op, Call& call) {
  const Rows rows = Rows::along(call.shape(0), op.axis);
  const Strided x = rows.of(call.tensor(0));
  const std::span<std::int64_t> indices = call.output().span<std::int64_t>();
  const bool real = is_real(call.dtype(0));
  rows.for_each<std::int64_t>([&](std::int64_t row, Integers& keys) {
    x.read_keys(row * rows.length(), keys);
    std::int64_t best = 0;
    for (std::int64_t i = 0; i < rows.length(); ++i) {
      // NaN wins, as in numpy.
      const bool nan = real && keys[i] == Strided::kNanKey;
      if (!op.largest && !nan) keys[i] = ~keys[i];
      if (keys[i] > keys[best] || (op.last && keys[i] == keys[best])) best = i;
    }
    indices[row] = best;
  });
  leave_rows_with_nan_open(call, rows, Rows(call.output_shape(), {}), {0});
}

void hardmax(const op::Hardmax& op, Call& call) {
  const Rows rows = Rows::along(call.shape(0), op.axis, op.flatten);
  const Strided x = rows.of(call.tensor(0));
  const Strided y = rows.of(call.output());
  if (call.output().size() == 0) return;
  rows.for_each<std::int64_t>([&](std::int64_t row, Integers& keys) {
    x.read_keys(row * rows.length(), keys);
    const auto best = std::ranges::max_element(keys);
    std::ranges::fill(keys, 0);
    *best = 1;
    y.write(row * rows.length(), keys);
  });
  leave_rows_with_nan_open(call, rows, rows, {0});
}

void top_k(const op::TopK& op, Call& call) {
  const Rows rows = Rows::along(call.shape(0), op.axis);
  const Rows kept = Rows::along(call.output_shape(), op.axis);
  const Strided x = rows.of(call.tensor(0));
  const Strided values = kept.of(call.output(0));
  const Strided indices = kept.of(call.output(1));
  if (call.output().size() == 0) return;
  const std::size_t width = width_of(call.tensor(0).dtype());
  rows.for_ranges([&](std::int64_t first, std::int64_t end) {
    Integers keys(rows.length());
    Integers order(rows.length());
    std::vector<std::byte> all(rows.length() * width);
    std::vector<std::byte> chosen(kept.length() * width);
    const std::span<const std::int64_t> top(order.data(), kept.length());
    for (std::int64_t row = first; row < end; ++row) {
      x.read_keys(row * rows.length(), keys);
      std::iota(order.begin(), order.end(), 0);
      std::partial_sort(order.begin(), order.begin() + kept.length(), order.end(), [&](std::int64_t a, std::int64_t b) {
        return keys[a] == keys[b] ? a < b : (keys[a] > keys[b]) == op.largest;
      });
      x.read_bytes(row * rows.length(), rows.length(), all.data());
      copy_blocks(all.data(), top, width, chosen.data());
      values.write_bytes(row * kept.length(), kept.length(), chosen.data());
      indices.write(row * kept.length(), top);
    }
  });
  leave_rows_with_nan_open(call, rows, kept, {0, 1});
  if (op.sorted) return;
  call.budget(0).unordered_axis = call.budget(1).unordered_axis = op.axis < 0 ? op.axis + call.rank(0) : op.axis;
}

/// Replaces each element of a row by the running result, where `next` folds one element into it.
template <class T, class Next>
void accumulate_row(const op::Cumulative& op, std::span<T> row, const Next& next) {
  T running = op.multiplies ? 1 : 0;
  for (std::size_t step = 0; step < row.size(); ++step) {
    const std::size_t i = op.reverse ? row.size() - 1 - step : step;
    const T after = next(running, row[i], i, step);
    row[i] = op.exclusive ? running : after;
    running = after;
  }
}

/// Each prefix is given the refined scale of the next one in a series that grows by a sixteenth, so that the cost stays
/// linear.
Reals refined_prefix_scales(Reals row, bool reverse, const SumError& error_of) {
  if (reverse) std::ranges::reverse(row);
  Reals scales;
  for (double scale = 0; scales.size() < row.size();) {
    const std::size_t end = std::min(row.size(), scales.size() + scales.size() / 16 + 1);
    scale = std::max(scale, error_of({row.data(), row.data() + end}));
    scales.resize(end, scale);
  }
  if (reverse) std::ranges::reverse(scales);
  return scales;
}

void accumulate_reals(const op::Cumulative& op, const Rows& rows, Call& call) {
  const Strided x = rows.of(call.tensor(0));
  const RowWriter y(call, rows, call.shape(0));
  rows.for_each<double, double>([&](std::int64_t row, Reals& values, Reals& scales) {
    x.read(row * rows.length(), values);
    double squares = 0;
    accumulate_row(op, std::span(values), [&](double running, double value, std::size_t i, std::size_t step) {
      const double after = op.multiplies ? running * value : running + value;
      const double result = op.exclusive ? running : after;
      const auto count = static_cast<double>(step + (op.exclusive ? 0 : 1));
      scales[i] = op.multiplies ? std::fabs(result) * std::sqrt(count / 3 + 1)
                                : sum_scale(count, result, squares + (op.exclusive ? 0 : value * value));
      squares += value * value;
      return after;
    });
    y.write(row, values, scales);
  });
}

void cumulative(const op::Cumulative& op, Call& call) {
  if (call.output().size() == 0) return;
  const std::int64_t axis = call.integer(1) < 0 ? call.integer(1) + call.rank(0) : call.integer(1);
  const Rows rows = Rows::along(call.shape(0), axis);
  if (is_real(call.dtype(0))) {
    accumulate_reals(op, rows, call);
    if (op.multiplies) return;
    return refine_by_rows(call, rows,
                          [op, elements = row_terms(rows, call.tensor(0))](std::int64_t row, const SumError& error_of) {
                            Sum sum;
                            elements(row, sum);
                            return refined_prefix_scales(std::move(sum.terms), op.reverse, error_of);
                          });
  }
  const Strided x = rows.of(call.tensor(0));
  const Strided y = rows.of(call.output());
  rows.for_each<std::int64_t>([&](std::int64_t row, Integers& values) {
    x.read(row * rows.length(), values);
    accumulate_row(op, std::span(values), [&](std::int64_t running, std::int64_t value, std::size_t, std::size_t) {
      op.multiplies ? __builtin_mul_overflow(running, value, &value) : __builtin_add_overflow(running, value, &value);
      return value;
    });
    y.write(row * rows.length(), values);
  });
}

const Kernels kKernels{kernel(reduce, true), kernel(arg_extreme, true), kernel(hardmax, true), kernel(top_k),
                       kernel(cumulative, true)};

}  // namespace

Terms row_terms(const Rows& rows, const Tensor& tensor) {
  return [source = rows.of(tensor), length = rows.length()](std::int64_t row, Sum& sum) {
    sum.terms.resize(length);
    source.read(row * length, sum.terms);
  };
}

void norms(Call& call, double p, std::int64_t count, Terms elements) {
  // As the sum of |x| (|x| / y)^(p - 1), the norm y has the relative error of the sum of powers, and cannot overflow.
  const auto terms = [p, elements = std::move(elements)](std::int64_t index, Sum& sum) {
    elements(index, sum);
    double largest = 0;
    for (double& term : sum.terms) largest = std::max(largest, term = std::fabs(term));
    if (p == 1 || largest == 0 || std::isinf(largest)) return;
    double total = 0;
    for (double& term : sum.terms)
      total += term = p == 2 ? (term / largest) * (term / largest) : std::pow(term / largest, p);
    scale_and_shift(sum.terms, largest * std::pow(total, 1 / p - 1), 0);
  };
  if (!is_real(call.dtype(0))) {
    // An integer norm truncates, so it must not fall just short of a whole number.
    call.sums(0, count, terms);
    scale_and_shift(call.real_output(), 1 + 0x1p-50, 0);
    // The definition squares in the type itself, and does not say what an overflow gives.
    const std::span<const double> values = call.real_output();
    return leave_open_where(call, 0, [&](std::int64_t i) { return values[i] * values[i] > highest_of(call.dtype(0)); });
  }
  call.sums(0, count, terms);
  if (p == 1 || p == 2) return;
  // The root's exponent 1 / p is itself rounded, which costs log y.
  const std::span<double> scales = call.scales();
  const std::span<const double> values = call.real_output();
  for (std::size_t i = 0; i < values.size(); ++i)
    scales[i] = values[i] > 0 ? values[i] * (1 + std::fabs(std::log(values[i])) / 2) : 0;
}

void reduce_rows(Kind kind, const Rows& rows, Call& call) {
  switch (kind) {
    case Kind::Max:
    case Kind::Min:
      return extreme_of_rows(kind == Kind::Max, rows, call);
    case Kind::Prod:
      return multiply_rows(rows, call);
    case Kind::L2:
      return norms(call, 2, rows.length(), row_terms(rows, call.tensor(0)));
    case Kind::LogSum:
    case Kind::LogSumExp:
      return log_of_sums(kind == Kind::LogSumExp, rows, call);
    default:
      return add_rows(kind, rows, call);
  }
}

}  // namespace nodediff::cpu
