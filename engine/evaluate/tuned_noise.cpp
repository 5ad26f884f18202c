#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "engine/evaluate/noise.h"
#include "engine/evaluate/sum_weights.h"
#include "engine/ir/elements.h"
#include "engine/support/parallel.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

NODEDIFF_VECTORISED void move(std::span<double> values, const double* scales, double unit, double relative,
                              double highest, std::uint32_t seed, std::uint32_t first) {
  for (std::uint32_t i = 0; i < static_cast<std::uint32_t>(values.size()); ++i) {
    const double step = unit * scales[i] + relative * std::fabs(values[i]);
    const double moved = values[i] + step * random_sign(seed, first + i);
    // A mask's largest finite number must not turn infinite, which would excuse anything after it.
    values[i] = std::fabs(moved) <= highest ? moved : values[i];
  }
}

/// The factors of a step in float32, with the unit roundoff in them.
struct Step {
  float on_value, constant, on_scales, on_sum, sum_on_value, sum_on_squares, sum_least, on_norm;
};

/// What `fill_scales` and `move` do, in one pass and without widening.
NODEDIFF_VECTORISED void move_floats(std::span<float> values, const float* scales, const float* squares, const Step w,
                                     std::uint32_t seed, std::uint32_t first) {
  constexpr float kHighest = std::numeric_limits<float>::max();
  const auto size = static_cast<std::uint32_t>(values.size());
  std::array<float, kChunk> steps;
  for (std::uint32_t i = 0; i < size; ++i) steps[i] = w.constant + w.on_value * std::fabs(values[i]);
  if (scales != nullptr) {
    for (std::uint32_t i = 0; i < size; ++i) steps[i] += w.on_scales * scales[i];
  }
  if (squares != nullptr) {
    for (std::uint32_t i = 0; i < size; ++i) {
      const float root = std::sqrt(w.sum_on_value * values[i] * values[i] + w.sum_on_squares * squares[i]);
      steps[i] += w.on_sum * std::max(root <= kHighest ? root : 0, w.sum_least * std::fabs(values[i])) +
                  w.on_norm * std::sqrt(std::min(squares[i], kHighest));
    }
  }
  for (std::uint32_t i = 0; i < size; ++i) {
    const float moved = values[i] + steps[i] * random_sign(seed, first + i);
    values[i] = std::fabs(moved) <= kHighest ? moved : values[i];
  }
}

void add_noise_to_floats(const Tensor& values, const Budget& budget, double unit, double relative, std::uint32_t seed) {
  const SumWeights sum = sum_weights(budget);
  const auto narrow = [](double value) { return static_cast<float>(value); };
  // The value's own share of a sum's scale survives where its square overflows or vanishes.
  const Step step{narrow(unit * (budget.relative + sum.cut_value) + relative),
                  narrow(unit * budget.floor),
                  narrow(unit),
                  narrow(unit),
                  narrow(sum.on_value),
                  narrow(sum.on_squares),
                  narrow(std::sqrt(sum.on_value)),
                  narrow(unit * sum.cut_squares)};
  parallel_for(values.size(), 32 * kChunk, [&](std::int64_t begin, std::int64_t end) {
    for (; begin < end; begin += kChunk) {
      move_floats(values.span<float>().subspan(begin, std::min(kChunk, end - begin)),
                  budget.scales ? budget.scales.span<const float>().data() + begin : nullptr,
                  budget.terms ? budget.squares.span<const float>().data() + begin : nullptr, step, seed,
                  static_cast<std::uint32_t>(begin));
    }
  });
}

}  // namespace

void add_noise(const Tensor& values, const Budget& budget, double gain, double relative, std::uint64_t seed) {
  const double unit = gain * unit_of(values.declared());
  if (values.dtype() == DType::Float32 && (!budget.scales || budget.scales.dtype() == DType::Float32) &&
      (!budget.terms || budget.squares))
    return add_noise_to_floats(values, budget, unit, relative, static_cast<std::uint32_t>(seed));
  parallel_for(values.size(), 32 * kChunk, [&](std::int64_t begin, std::int64_t end) {
    std::array<double, kChunk> reals;
    std::array<double, kChunk> scales;
    for (; begin < end; begin += kChunk) {
      const std::span chunk(reals.data(), std::min(kChunk, end - begin));
      read_reals(values, begin, chunk);
      fill_scales(budget, begin, chunk, {scales.data(), chunk.size()});
      move(chunk, scales.data(), unit, relative, highest_of(values.dtype()), static_cast<std::uint32_t>(seed),
           static_cast<std::uint32_t>(begin));
      write_reals(values, begin, chunk);
    }
  });
}

}  // namespace nodediff
