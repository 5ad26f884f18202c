#pragma once

#include <string>

namespace nodediff {

/// A model's typed graph, or the type, shape, statistics and values of the tensors in a file or folder. `tensor`
/// picks one by name, from either. With `all`, no element is left out.
std::string show_file(const std::string& path, const std::string& tensor, bool all);

/// Each executor with its version, or why it cannot run on this machine.
std::string show_executors();

/// A Markdown table of which built-in executors have a kernel for which operator.
std::string show_operators();

}  // namespace nodediff
