#pragma once

#include <cstdint>
#include <functional>

namespace nodediff {

/// A size for the element at a row-major index. It owns what it reads, and is thread-safe.
using PerElement = std::function<double(std::int64_t index)>;

/// The errors that a formula makes on top of a node's budget.
struct Reach {
  /// The standard deviation of errors that have no bias.
  PerElement noise;
  /// The bound of errors that may be biased.
  PerElement bias;
  /// How much further out than a normal distribution's the largest errors lie.
  double peak = 1;
  /// The noise may show in a few elements only. Otherwise it must show wherever it is predicted.
  bool sparse = false;
  /// What the noise of a row or channel may have in common.
  enum class Shared : std::uint8_t { Nothing, Mean, Slope } shared = Shared::Nothing;
  /// The share of the noise by which a row or channel may be biased, although its elements round independently.
  double lost = 0;

  double noise_at(std::int64_t index) const { return noise ? noise(index) : 0; }
  double bias_at(std::int64_t index) const { return bias ? bias(index) : 0; }
};

}  // namespace nodediff
