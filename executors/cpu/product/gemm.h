#pragma once

#include "executors/cpu/product/multiplier.h"

namespace nodediff::cpu {

/// Fills the pass's result, which is not empty, on the host. A factor of a half type is widened a panel at a time.
void gemm(const Product& product, const Pass& pass);

}  // namespace nodediff::cpu
