#include "engine/reference/accumulator.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/elements.h"

namespace nodediff {

HalfSum add_in_half(const Sum& sum, Order order) {
  HalfSum half;
  double exact = 0;
  double squares = 0;
  const std::size_t count = sum.terms.size();
  for (std::size_t i = 0; i <= count; ++i) {
    const std::size_t place = order == Order::Forward ? i : count - i;
    const double term = place == 0 ? sum.bias : sum.terms[place - 1];
    if (term == 0) continue;
    exact += term;
    half.total = round_to(DType::Float16, half.total + round_to(DType::Float16, term));
    half.farthest = std::max(half.farthest, std::fabs(half.total - exact));
    squares += exact * exact + term * term;
  }
  // A rounding errs evenly within half a spacing, which is 2^-11 of the value at most and 0.74 of that in the RMS.
  half.deviation = 0.74 * 0x1p-11 * std::sqrt(squares / 3);
  return half;
}

}  // namespace nodediff
