#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "nodediff/value.h"

// What rounding can explain in one output of one node. docs/budgets.md gives the method.

namespace nodediff {

/// One element of a sum, term by term and in the natural order. Constant factors are folded into the terms.
struct Sum {
  std::vector<double> terms;
  double bias = 0;
  /// The terms come channel by channel, so many each. Kernels may also take them with the channels innermost.
  std::int64_t taps = 1;
};

enum class Accumulator : std::uint8_t {
  Nearest,
  /// It cuts each term, and each sum of a few, toward zero.
  TensorCore,
};

/// Appends the terms of the element at a row-major index to an empty Sum. It owns what it reads and is thread-safe.
using Terms = std::function<void(std::int64_t index, Sum& sum)>;

/// The scale of the element at a row-major index, with the sums behind it taken term by term. Like Terms, it owns what
/// it reads and is thread-safe.
using Refinement = std::function<double(std::int64_t index)>;

/// The default is exact: the candidate must give the reference's value.
///
/// Otherwise an element may be off by 8 u scale + ulp, where u is 2^-53 for float64 and 2^-24 for any other real
/// type, and scale = relative |y| + floor + scales[i] + the scale of its sum.
struct Budget {
  double relative = 0;
  /// What approximations are let off by. Unlike rounding, it never allows an infinity.
  double floor = 0;
  /// Float32, or Float64 for a float64 output.
  Tensor scales;

  /// For a sum of `count` terms per element.
  Terms terms;
  std::int64_t count = 0;
  /// Float32: a lower bound of each element's sum of squared terms. Times `squares_factor`, it is an estimate.
  Tensor squares;
  double squares_factor = 1;
  Accumulator accumulator = Accumulator::Nearest;
  /// For an element that is no sum itself but depends on one, as a softmax's does on its denominator.
  Refinement refine;

  /// The relative error of a row that went into fitting its factor to the candidate's.
  double fitted = 0;

  /// In place of all that: the element must lie between these, which have the output's type.
  Tensor low;
  Tensor high;

  /// The node is made of several roundings, so it is judged like a window, by shadows.
  bool composite = false;
  /// Elements along this axis may come in any order, the same for all outputs of the node.
  std::int64_t unordered_axis = -1;

  bool has_scale() const { return relative != 0 || floor != 0 || scales || terms; }
  Sum sum_at(std::int64_t index) const {
    Sum sum;
    sum.terms.reserve(count);
    terms(index, sum);
    return sum;
  }
};

/// The right outputs of a node, one per output of the node, each with its budget.
struct Expected {
  Values values;
  std::vector<Budget> budgets;
};

/// The unit roundoff that arithmetic on this declared type is held to. Half types accumulate in float32.
inline double unit_of(DType dtype) { return dtype == DType::Float64 ? 0x1p-53 : 0x1p-24; }

/// How many times its scale an error may be.
inline constexpr double kSigmas = 8;

/// The scale of the rounding error of `count` terms that add up to `total` and whose squares add up to `squares`.
double sum_scale(double count, double total, double squares, double bias = 0);

/// The largest scale that some order of summation justifies for this very sum.
double refined_scale(const Sum& sum, DType dtype, Accumulator accumulator = Accumulator::Nearest);

/// Each element's scale times `factor`, from `begin` on, given the right `values` there. For a sum this is an estimate.
void fill_scales(const Budget& budget, std::int64_t begin, std::span<const double> values, std::span<double> scales,
                 double factor = 1);
/// For one chunk.
void fill_scales(const Budget& budget, std::int64_t begin, std::span<const float> values, std::span<float> scales,
                 double factor);
double scale_at(const Budget& budget, std::int64_t index, double value);

/// Moves each element of a fresh, dense, real tensor by its scale times `factor`, with a random sign.
void add_noise(const Tensor& values, const Budget& budget, double factor, std::uint64_t seed);

}  // namespace nodediff
