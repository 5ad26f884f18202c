#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "nodediff/tensor.h"

// Reading and writing the elements of dense tensors of any numeric type. Other types throw Unsupported.

namespace nodediff {

/// How many elements a loop handles at a time, so that its buffers fit the stack and the first-level cache.
inline constexpr std::int64_t kChunk = 1024;

void read_reals(const Tensor& tensor, std::int64_t begin, std::span<double> to);
/// At most kChunk of them. It is exact for float32 and the narrower types.
void read_floats(const Tensor& tensor, std::int64_t begin, std::span<float> to);
/// Rounds to nearest, ties to even. Past its range, a real type gives infinity, or else NaN, or else its largest
/// value. An integer type truncates and saturates, and takes NaN as 0.
void write_reals(const Tensor& tensor, std::int64_t begin, std::span<const double> from);

/// UInt64 keeps its bits; real types truncate.
void read_integers(const Tensor& tensor, std::int64_t begin, std::span<std::int64_t> to);
/// Keeps the low bits. Bool takes anything but 0 as true.
void write_integers(const Tensor& tensor, std::int64_t begin, std::span<const std::int64_t> from);

double real_at(const Tensor& tensor, std::int64_t index);
/// The shortest text that tells this element from its neighbours. Any type.
std::string element_text(const Tensor& tensor, std::int64_t index);

/// The tensor in another type, by the rules above. It is the same tensor if the type is.
Tensor convert(const Tensor& tensor, DType dtype);
/// The nearest value of a real type, by the rules above.
double round_to(DType dtype, double value);

/// The position of the element at a row-major index.
Shape unravel(std::int64_t index, const Shape& shape);

}  // namespace nodediff
