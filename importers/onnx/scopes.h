#pragma once

#include <string>
#include <vector>

#include "nodediff/graph.h"

namespace nodediff {

/// By node, the dotted path of the PyTorch module that it came from, as either exporter records it. "." is the
/// outermost module, and it is empty where nothing says.
std::vector<std::string> module_paths(const Graph& graph);

}  // namespace nodediff
