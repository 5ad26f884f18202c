#include "executors/cpu/product/plain.h"

#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "engine/ir/elements.h"
#include "engine/ir/small_floats.h"
#include "engine/support/errors.h"
#include "engine/support/random.h"
#include "engine/support/text.h"

namespace nodediff::cpu {
namespace {

/// The sample is where a few rows cross a few columns, in each of a few matrices. Reading a line costs far more than
/// using it again.
constexpr int kSampledMatrices = 4;
constexpr int kSampledLines = 4;

using Reals = std::vector<double>;

struct Position {
  std::int64_t batch;
  std::int64_t row;
  std::int64_t column;
};

template <class From, class To>
void gather(const Tensor& data, std::int64_t first, std::span<const std::int64_t> depth, To* to) {
  const From* from = data.span<const From>().data() + first;
  for (const std::int64_t offset : depth) *to++ = from[offset];
}

Reals line_of(const Factor& factor, std::int64_t batch, std::int64_t line, std::span<const std::int64_t> depth) {
  const std::int64_t first = factor.batch[batch] + factor.lines[line];
  Reals values(depth.size());
  if (factor.data.dtype() == DType::Float32) {
    gather<float>(factor.data, first, depth, values.data());
  } else if (factor.data.dtype() == DType::Float64) {
    gather<double>(factor.data, first, depth, values.data());
  } else {
    std::vector<std::uint16_t> codes(depth.size());
    gather<std::uint16_t>(factor.data, first, depth, codes.data());
    decode_small_floats(factor.data.dtype(), reinterpret_cast<const std::byte*>(codes.data()), values);
  }
  return values;
}

double bias_at(const Product& product, const Position& at) {
  if (product.bias.empty()) return 0;
  return product.bias[at.batch * product.bias_batch + at.row * product.bias_row + at.column * product.bias_column];
}

/// A line as a pass of this kind multiplies it.
Reals as_multiplied(Reals line, Pass::Kind kind) {
  if (kind == Pass::Kind::Double) return line;
  for (double& value : line) {
    const auto single = static_cast<float>(value);
    value = kind == Pass::Kind::Single ? single : single * single > kLeastSquare ? single * single : 0;
  }
  return line;
}

void check_element(const Product& product, const Pass& pass, const Position& at, const Reals& left, const Reals& right,
                   const Multiplier& device) {
  const bool squares = pass.kind == Pass::Kind::Squares;
  const double alpha = squares ? product.alpha * product.alpha : product.alpha;
  const double bias = squares ? 0 : bias_at(product, at);
  double total = 0;
  double magnitudes = 0;
  bool finite = true;
  for (std::size_t k = 0; k < left.size(); ++k) {
    total += left[k] * right[k];
    magnitudes += std::fabs(left[k] * right[k]);
    finite = finite && std::isfinite(left[k]) && std::isfinite(right[k]);
  }
  const DType summed = pass.kind == Pass::Kind::Double ? DType::Float64 : DType::Float32;
  const double size = std::fabs(alpha) * magnitudes + std::fabs(bias);
  finite = finite && std::isfinite(alpha) && std::isfinite(bias);
  // Whether such a sum overflows depends on its order.
  if (finite && !(std::max(magnitudes, size) < highest_of(summed) / 2)) return;

  // The worst case of both sums, this one and the device's, with subnormal terms flushed.
  const double least =
      summed == DType::Float64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  const double slack = static_cast<double>(left.size() + 4) * (2 * unit_of(summed) * size + std::fabs(alpha) * least);
  const double wanted = alpha * total + bias;
  const auto matrix = at.column / product.run * std::ssize(product.left.batch) + at.batch;
  const auto index = (matrix * std::ssize(product.left.lines) + at.row) * product.run + at.column % product.run;
  const double given = real_at(pass.result, index);
  const DType stored = pass.result.dtype();
  if (finite ? given >= round_to(stored, wanted - slack) && given <= round_to(stored, wanted + slack)
             : !std::isfinite(given))
    return;
  throw MachineTrouble(
      text("the reference's device, {}, is faulty: it gave {} for element {} of {}, and the host gets {}; use "
           "--reference-device cpu",
           device.name(), given, index, squares ? "a product's bounds" : "a product", round_to(stored, wanted)));
}

}  // namespace

void terms_of(const Product& product, std::int64_t index, Sum& sum) {
  const auto rows = std::ssize(product.left.lines);
  const auto batches = std::ssize(product.left.batch);
  const Position at{.batch = index / product.run / rows % batches,
                    .row = index / product.run % rows,
                    .column = index / product.run / rows / batches * product.run + index % product.run};
  sum.bias = bias_at(product, at);
  sum.taps = product.taps;
  if (product.left.depth.empty()) return;
  sum.terms = line_of(product.left, at.batch, at.row, product.left.depth);
  const Reals right = line_of(product.right, at.batch, at.column, product.right.depth);
  for (std::size_t k = 0; k < right.size(); ++k) sum.terms[k] = product.alpha * sum.terms[k] * right[k];
}

void check_sample_of(const Product& product, const Pass& pass, std::uint64_t seed, const Multiplier& device) {
  std::uint64_t draws = 0;
  for (int matrix = 0; matrix < kSampledMatrices; ++matrix) {
    // The very last element is always among them, since kernels fail at their edges.
    const auto draw = [&](const Offsets& among, int line) {
      return static_cast<std::int64_t>(matrix + line == 0 ? among.size() - 1 : mix(seed, draws++) % among.size());
    };
    const std::int64_t batch = draw(product.left.batch, 0);
    std::array<std::pair<std::int64_t, Reals>, kSampledLines> rows;
    for (int line = 0; auto& [row, left] : rows) {
      row = draw(product.left.lines, line++);
      left = as_multiplied(line_of(product.left, batch, row, pass.left_depth), pass.kind);
    }
    for (int line = 0; line < kSampledLines; ++line) {
      const std::int64_t column = draw(product.right.lines, line);
      const Reals right = as_multiplied(line_of(product.right, batch, column, pass.right_depth), pass.kind);
      for (const auto& [row, left] : rows) check_element(product, pass, {batch, row, column}, left, right, device);
    }
  }
}

}  // namespace nodediff::cpu
