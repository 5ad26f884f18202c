#pragma once

#include <bitset>
#include <span>

#include "nodediff/value.h"

// Summaries of dense numeric tensors. Elements that are not finite are left out unless said otherwise.

namespace nodediff {

double total_of(std::span<const double> values);
double squares_of(std::span<const double> values);

double rms(const Tensor& tensor);
/// The smaller of the RMS and 4 times the median of the non-zero magnitudes, so that a few outliers do not count.
double typical(const Tensor& tensor);

/// Bit e stands for the magnitudes from 2^e up to 2^(e+1), and bit 0 also for all smaller ones but zero.
using Binades = std::bitset<1024>;
Binades binades_of(const Tensor& tensor);

/// |a - b| per element: 0 where both are NaN or the same infinity, and infinite where only one is. It is Float64 if
/// `b` is, and Float32 otherwise.
Tensor deviation(const Tensor& a, const Tensor& b);
/// The RMS of the difference over that of `expected`.
double relative_error(const Tensor& expected, const Tensor& actual);
/// Raises each element of `tensor`, which no one else reads, to at least that of `other`, which has its type.
void raise_to(const Tensor& tensor, const Tensor& other);

bool has_nonfinite(const Tensor& tensor);
/// Whether a real tensor among these holds a NaN.
bool holds_nan(std::span<const Value> values);
/// Not empty, and nothing but zeros.
bool is_all_zeros(const Tensor& tensor);

}  // namespace nodediff
