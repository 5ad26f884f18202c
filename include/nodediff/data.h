#pragma once

#include <cstdint>
#include <functional>

#include "nodediff/graph.h"

namespace nodediff {

/// Uniform from `low` to `high`, both included for an integer type. The same seed gives the same values anywhere.
Tensor random_tensor(DType dtype, const Shape& shape, double low = -1, double high = 1, std::uint64_t seed = 0);
/// One such tensor for each input of a graph whose shapes are fixed, each with other values.
Values random_inputs(const Graph& graph, double low = -1, double high = 1, std::uint64_t seed = 0);

/// A view of the caller's memory, which must outlive it. `first` is the element whose indices are all 0. Strides count
/// elements, and none means row-major.
Tensor host_view(const void* first, DType dtype, const Shape& shape, Shape strides = {});

/// Copies bytes from a device to the host, after any work that is still writing them. For CUDA, it is `cudaMemcpy`.
using Download = std::function<void(void* to, const void* from, std::size_t bytes)>;

/// The same for memory that only `download` can read.
Tensor device_view(Download download, const void* first, DType dtype, const Shape& shape, Shape strides = {});

}  // namespace nodediff
