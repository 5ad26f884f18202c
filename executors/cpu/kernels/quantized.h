#pragma once

#include "nodediff/tensor.h"

namespace nodediff::cpu {

/// The first `count` codes of each row of a packed matrix, lowest bits first.
Tensor unpacked(const Tensor& packed, std::int64_t rows, std::int64_t count, std::int64_t bits);

}  // namespace nodediff::cpu
