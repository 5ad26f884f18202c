#pragma once

#include "executors/cuda/call.h"

// From shapes and types to the arguments of kernels. What they cannot express throws Unsupported.

namespace nodediff::cuda {

/// Float32, Float16 or BFloat16.
bool is_float(DType dtype);
/// Bool, or an integer type of 8 bits or more.
bool is_whole(DType dtype);

/// An input of a type that kernels compute with, or null if it is absent.
Ref float_input(Call& call, std::size_t index);
Ref number_input(Call& call, std::size_t index);

/// The strides at which a dense tensor is read when it is broadcast to a shape.
Shape broadcast_strides(const Shape& from, const Shape& to);
/// Walks `extents` in row-major order. An empty list of strides means zeros. Axes are merged where they can be.
Walk make_walk(const Shape& extents, const Shape& a, const Shape& b = {}, const Shape& c = {});
/// From each element of output 0 to the elements of up to three inputs, `first` on, that broadcast to it.
Walk broadcast_walk(const Call& call, std::size_t first, std::size_t count);
/// From each element of output 0 to its channel, and to itself.
Walk channel_walk(const Call& call);
/// The lines along an axis, which may be negative, or along all axes from that one on.
Lines lines_of(const Shape& shape, std::int64_t axis, bool flatten = false);
Volume volume_of(const std::vector<op::SlidingAxis>& axes);

/// [2, 3, ...]
std::vector<std::int64_t> spatial_axes(std::int64_t rank);

}  // namespace nodediff::cuda
