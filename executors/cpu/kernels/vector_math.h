#pragma once

#include <cstdint>
#include <span>

#include "engine/ir/ops/elementwise.h"

// The hot inner loops of the elementwise, reduction and normalisation kernels, compiled per vector extension.

namespace nodediff::cpu {

/// Applies the operator in place with the C library's functions. Any operator on real numbers.
void apply_plainly(const op::Unary& op, std::span<double> values);
/// The same, vectorised, and accurate to 1e-10 of each result above 1e-90: far too fine to show in float32, and too
/// coarse for float64. Returns false, having done nothing, for an operator that is not hot, or a huge angle.
bool apply_quickly(const op::Unary& op, std::span<double> values);

/// a = op(a, b) for arithmetic but Mod, FMod and Pow, and for comparisons, which give 0 or 1.
void combine(op::Binary::Kind kind, std::span<double> a, const double* b);
/// For Add, Sub, Mul and Div. Each gives the bits that rounding its float64 result does.
void combine(op::Binary::Kind kind, const float* a, const float* b, std::span<float> results);
/// For Add, Sub and Mul, which keep the low bits.
void combine(op::Binary::Kind kind, std::span<std::int64_t> a, const std::int64_t* b);
/// a = max(a, b[i stride]) or the same with min, handing on NaN.
void keep_extreme(bool largest, std::span<double> a, const double* b, std::int64_t stride = 1);
/// a += b[i stride]
void add_into(std::span<double> a, const double* b, std::int64_t stride);
/// min(max(x, low), high), handing on NaN.
void clamp_all(std::span<double> values, double low, double high);

struct Moments {
  double total = 0;
  double squares = 0;
};

/// The sums of x - centre and of its square, added in several lanes.
Moments moments_of(std::span<const double> values, double centre = 0);
/// Skips NaN. It is -infinity for no values.
double largest_of(std::span<const double> values);

/// x += size or -size, as the seed has it for the elements from `begin` on.
void move_at_random(std::span<double> values, double size, std::uint32_t seed, std::int64_t begin);

/// x = x gain + offset
void scale_and_shift(std::span<double> values, double gain, double offset);

/// x = (x - mean) inverse gain + bias, and scale^2 = gain^2 (fixed + on_z z^2) + y^2, where z = (x - mean) inverse.
struct Standardise {
  double mean;
  double inverse;
  double fixed;
  double on_z;
};
void standardise(const Standardise& by, std::span<double> values, const double* gains, const double* biases,
                 double* scales);

/// x = (x - mean) gain + bias, and scale = |x gain| + |mean gain| + |bias|.
void normalise_channel(std::span<double> values, const double* means, const double* gains, const double* biases,
                       double* scales);

/// Turns x - max(x) into y sqrt(min(x - max(x), 200)^2 / 3 + fixed).
void softmax_scales(std::span<double> shifted, const double* results, double fixed);

}  // namespace nodediff::cpu
