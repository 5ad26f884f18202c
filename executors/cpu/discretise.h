#pragma once

#include <cmath>
#include <limits>

#include "engine/evaluate/chunks.h"
#include "engine/support/random.h"
#include "executors/cpu/call.h"

// `Call::discretise`, for a hot kernel to compile with its own rule inside the loops.

namespace nodediff::cpu {

/// How far it may lie from a candidate's, if input 0 is this uncertain.
inline double reach_of(const Unrounded& at, double margin) {
  const double reach = at.slack + margin * std::fabs(at.gain);
  return std::fabs(at.value) < HUGE_VAL ? reach : 0;
}

/// Replaces each margin by the element's result.
template <class Before, class Round>
NODEDIFF_VECTORISED void round_chunk(const Before before, const Round round, const Rounding& rounding,
                                     std::int64_t begin, std::int64_t count, double* __restrict margins) {
  const auto seed = static_cast<std::uint32_t>(rounding.seed);
  const double fixed_sign = rounding.shadow ? rounding.direction : 0;
  const double on_random_sign = rounding.shadow && rounding.direction == 0 ? 1 : 0;
  for (std::int64_t k = 0; k < count; ++k) {
    const Unrounded at = before(begin + k);
    const double reach = reach_of(at, margins[k]);
    const double sign = fixed_sign + on_random_sign * random_sign(seed, static_cast<std::uint32_t>(begin + k));
    const double move = sign * std::min(reach, at.size / 2);
    margins[k] = round(begin + k, (sign != 0) & (reach > 0) ? at.value + move : at.value);
  }
}

template <class Before, class Round>
NODEDIFF_VECTORISED void bound_chunk(const Before before, const Round round, double far, std::int64_t begin,
                                     std::int64_t count, const double* margins, double* __restrict lows,
                                     double* __restrict highs) {
  for (std::int64_t k = 0; k < count; ++k) {
    const Unrounded at = before(begin + k);
    const double reach = reach_of(at, margins[k]);
    const double below = round(begin + k, reach > 0 ? at.value - reach : at.value);
    const double above = round(begin + k, reach > 0 ? at.value + reach : at.value);
    lows[k] = at.undefined ? -far : std::min(below, above);
    highs[k] = at.undefined ? far : std::max(below, above);
  }
}

template <class Before, class Round>
void discretise(Call& call, std::size_t output, const Before& before, const Round& round) {
  const Rounding& rounding = call.rounding();
  const Tensor& result = call.output(output);
  const bool bounded = !rounding.shadow && !rounding.values_only;
  const Tensor low = bounded ? Tensor(result.dtype(), result.shape()) : Tensor();
  const Tensor high = bounded ? Tensor(result.dtype(), result.shape()) : Tensor();
  const Tensor margin = rounding.margin && rounding.margin.size() == result.size() ? rounding.margin : Tensor();
  const double far = is_real(result.dtype()) ? HUGE_VAL : std::numeric_limits<double>::max();
  for_chunks(result.size(), [&](std::int64_t begin, std::size_t count) {
    std::array<std::array<double, kChunk>, 3> buffers;
    auto& [values, lows, highs] = buffers;
    read_chunk(margin, begin, std::span(values.data(), count));
    if (bounded) {
      bound_chunk(before, round, far, begin, count, values.data(), lows.data(), highs.data());
      write_reals(low, begin, {lows.data(), count});
      write_reals(high, begin, {highs.data(), count});
    }
    round_chunk(before, round, rounding, begin, count, values.data());
    write_reals(result, begin, {values.data(), count});
  });
  call.budget(output) = {.low = low, .high = high};
}

}  // namespace nodediff::cpu
