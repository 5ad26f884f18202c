#pragma once

#include <string>

#include "nodediff/tensor.h"

namespace nodediff {

/// "min -1.5  max 2  mean 0.25  std 1.01  zeros 3", with any NaN and infinity counted apart. Empty but for numbers.
std::string statistics_text(const Tensor& tensor);

/// The elements in nested brackets. Unless `all` are wanted, a large tensor shows only the ends of each axis.
std::string elements_text(const Tensor& tensor, bool all);

}  // namespace nodediff
