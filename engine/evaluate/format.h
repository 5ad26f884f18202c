#pragma once

#include <cstdint>
#include <span>

#include "nodediff/tensor.h"

namespace nodediff {

/// A number format that hardware may use in place of the declared one, from the widest to the narrowest.
enum class Format : std::uint8_t { None, Float32, Tf32, Float16, BFloat16, Float8E4M3, Float8E5M2 };

enum class Direction : std::uint8_t { ToEven, TiesAway, TowardZero };

/// None for float64, and for a type that is not real.
Format format_of(DType dtype);
/// Significant bits.
int precision_of(Format format);
double spacing_of(Format format, double value);
/// The largest relative error of rounding to nearest.
double roundoff_of(Format format);
/// The RMS of that error, over the roundoff.
inline constexpr double kRmsOfRounding = 0.42;

/// Rounds each value times `stretch`, and divides by that again. Any stretch but 1 gives errors like those of the
/// format, shared by equal values as they are there, and yet other errors. What would overflow is left as it is.
void round_all(std::span<double> values, Format format, Direction direction = Direction::ToEven, double stretch = 1);
/// The same for a real tensor, whose declared type stays. A half that is stretched is stored as float32.
Tensor rounded(const Tensor& tensor, Format format, Direction direction = Direction::ToEven, double stretch = 1);

/// Whether each element of a dense, real tensor is a value of the format.
bool is_representable(const Tensor& tensor, Format format);

}  // namespace nodediff
