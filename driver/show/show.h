#pragma once

#include <string>

#include "nodediff/tensor.h"

namespace nodediff {

/// A model's typed graph, or the type, shape, statistics and values of the tensors in a file or folder. `tensor`
/// picks one by name, from either. With `all`, no element is left out.
std::string show_file(const std::string& path, const std::string& tensor, bool all);

/// Each executor with its version, or why it cannot run on this machine.
std::string show_executors();

/// A Markdown table of which built-in executors have a kernel for which operator.
std::string show_operators();

/// "min -1.5  max 2  mean 0.25  std 1.01  zeros 3", with any NaN and infinity counted apart. Empty but for numbers.
std::string statistics_text(const Tensor& tensor);

/// The elements in nested brackets. Unless `all` are wanted, a large tensor shows only the ends of each axis.
std::string elements_text(const Tensor& tensor, bool all);

}  // namespace nodediff
