#include "importers/synthesis/dice.h"

#include <algorithm>
#include <numeric>

namespace nodediff::synthesis {

std::int64_t Dice::integer(std::int64_t low, std::int64_t high) {
  return high <= low ? low : low + static_cast<std::int64_t>(mix(seed_, counter_++) % (high - low + 1));
}

Shape Dice::several(std::int64_t count, std::int64_t low, std::int64_t high) {
  Shape numbers(count);
  for (std::int64_t& number : numbers) number = integer(low, high);
  return numbers;
}

Shape Dice::permutation(std::int64_t count) {
  Shape order(count);
  std::iota(order.begin(), order.end(), 0);
  for (std::int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[integer(0, i)]);
  return order;
}

std::int64_t Dice::divisor(std::int64_t number) {
  Shape divisors{1};
  for (std::int64_t candidate = 2; candidate <= number; ++candidate) {
    if (number % candidate == 0) divisors.push_back(candidate);
  }
  return pick(divisors);
}

Shape Dice::shape(std::int64_t least, std::int64_t most) {
  // Equal extents let a wrong axis or a wrong broadcast go through.
  const std::int64_t rank = integer(least == 0 && chance(0.7) ? std::min<std::int64_t>(1, most) : least, most);
  Shape extents = chance(0.15) ? Shape(rank, integer(2, 4)) : several(rank, 1, 4);
  if (rank > 0 && chance(0.3)) extents[integer(0, rank - 1)] = pick({1, 8, 9, 16, 17, rank > 3 ? 33 : 67});
  return extents;
}

Shape Dice::narrowed(const Shape& shape) {
  if (chance(0.4)) return shape;
  Shape narrow(shape.begin() + integer(0, std::ssize(shape)), shape.end());
  for (std::int64_t& extent : narrow) extent = chance(0.3) ? 1 : extent;
  return narrow;
}

Tensor Dice::between(DType dtype, const Shape& shape, double low, double high) {
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = is_real(dtype) ? real(low, high) : std::floor(real(std::ceil(low), high + 1));
  return Tensor::of_reals(dtype, shape, values);
}

Tensor Dice::reals(DType dtype, const Shape& shape, Spread spread) {
  const bool wide = spread >= Spread::Wide && chance(0.4);
  const bool mild = spread >= Spread::Mild && !wide;
  const double decades = wide ? std::min(6.0, std::log10(highest_of(dtype)) - 1.5) : 0;
  const double scale = mild && chance(0.25) ? pick({0.01, 0.1, 5.0, 30.0}) : 1;
  const double mean = mild && chance(0.25) ? pick({1.0, -1.0, 4.0, -4.0, 300.0, -2000.0}) : 0;
  const bool on_ties = spread >= Spread::Mild && chance(0.12);
  const bool all_alike = spread >= Spread::Mild && chance(0.03);
  const bool special = spread == Spread::Special && chance(0.3);
  std::vector<double> values(element_count(shape));
  for (double& value : values) {
    value = mean + scale * gaussian() * (wide ? std::pow(10, real(-decades, decades)) : 1);
    if (on_ties) value = std::round(2 * value) / 2;
    if (dtype == DType::Float8E8M0) value = std::fabs(value) + 0x1p-20;
    value = all_alike && &value != values.data() ? values[0] : std::clamp(value, lowest_of(dtype), highest_of(dtype));
    if (special && chance(0.3)) value = pick<double>({0.0, -0.0, 1, -1, INFINITY, -INFINITY, NAN});
  }
  return Tensor::of_reals(dtype, shape, values);
}

Tensor Dice::integers(DType dtype, const Shape& shape, Spread spread) {
  const int digits = bits_of(dtype) - (is_signed(dtype) ? 1 : 0);
  const auto largest_with = [](int bits) { return static_cast<std::int64_t>(~std::uint64_t{0} >> (64 - bits)); };
  if (spread < Spread::Wide || chance(0.5))
    return between(dtype, shape, std::max(-5.0, lowest_of(dtype)), std::min(5.0, highest_of(dtype)));
  // Just past what a narrower type, or the significand of a real one, would hold.
  const int bits = std::min(digits, pick({8, 12, 16, 26, 32, 33, 55, 64}));
  const bool at_ends = chance(0.25);
  const std::int64_t highest = largest_with(digits);
  std::vector<std::int64_t> values(element_count(shape));
  for (std::int64_t& value : values) {
    value = static_cast<std::int64_t>(mix(seed_, counter_++)) & largest_with(bits);
    if (is_signed(dtype) && chance(0.4)) value = ~value;
    if (at_ends) value = pick<std::int64_t>({is_signed(dtype) ? ~highest : 0, highest, value});
  }
  return Tensor::of_integers(dtype, shape, values);
}

Tensor Dice::elements(DType dtype, const Shape& shape, Spread spread) {
  if (is_real(dtype)) return reals(dtype, shape, spread);
  if (is_integer(dtype)) return integers(dtype, shape, spread);
  if (dtype == DType::Bool) return between(dtype, shape, 0, 1);
  std::vector<std::string> words(element_count(shape));
  for (std::string& word : words) word = pick({"0", "1", "7", "12", "100"});
  return Tensor::of_strings(shape, words);
}

}  // namespace nodediff::synthesis
