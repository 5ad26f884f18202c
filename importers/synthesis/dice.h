#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "engine/support/random.h"
#include "nodediff/tensor.h"

namespace nodediff::synthesis {

/// How the elements of a new tensor may be drawn. Each kind at times gives one of those before it.
enum class Spread {
  /// Standard normal, or integers from -5 to 5.
  Plain,
  /// Also another magnitude, a mean far from zero, values on ties, or one value throughout.
  Mild,
  /// Also many orders of magnitude, or all of an integer type and its ends.
  Wide,
  /// Also NaN, infinities and both zeros.
  Special,
};

/// Seeded choices of numbers, shapes and elements.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : seed_(seed) {}

  /// Both ends are included.
  std::int64_t integer(std::int64_t low, std::int64_t high);
  double real(double low, double high) { return low + (high - low) * uniform(seed_, counter_++); }
  double gaussian() { return normal(~seed_, counter_++); }
  bool chance(double probability) { return real(0, 1) < probability; }
  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[integer(0, std::ssize(options) - 1)];
  }
  template <class T>
  const T& pick(const std::vector<T>& options) {
    return options[integer(0, std::ssize(options) - 1)];
  }
  Shape several(std::int64_t count, std::int64_t low, std::int64_t high);
  Shape permutation(std::int64_t count);
  std::int64_t divisor(std::int64_t number);

  /// Of a rank in this range. Now and then one extent is long enough for vector loops and their tails.
  Shape shape(std::int64_t least, std::int64_t most);
  /// One that broadcasts to this one.
  Shape narrowed(const Shape& shape);

  Tensor elements(DType dtype, const Shape& shape, Spread spread);
  Tensor between(DType dtype, const Shape& shape, double low, double high);

 private:
  Tensor reals(DType dtype, const Shape& shape, Spread spread);
  Tensor integers(DType dtype, const Shape& shape, Spread spread);

  std::uint64_t seed_;
  std::uint64_t counter_ = 0;
};

}  // namespace nodediff::synthesis
