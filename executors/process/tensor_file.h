#pragma once

#include <string>

#include "nodediff/tensor.h"

// A tensor's elements as they lie in memory, row-major. A string is its length in 8 bytes, then its text.

namespace nodediff::process {

void write_elements(const std::string& path, const Tensor& tensor);
/// Gives a copy, because the other process may reuse the file. Throws Error unless it holds just these elements.
Tensor read_elements(const std::string& path, DType dtype, const Shape& shape);

}  // namespace nodediff::process
