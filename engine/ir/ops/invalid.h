#pragma once

#include <algorithm>
#include <string>

#include "nodediff/graph.h"

namespace nodediff {
namespace op {

/// Stands in a converted model for a node that breaks ONNX's rules, so that the other nodes can be checked.
struct Invalid {
  static constexpr std::string_view kName = "Invalid";
  std::string reason;
};

}  // namespace op

inline bool is_mended(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) { return node.op.get_if<op::Invalid>() != nullptr; });
}

}  // namespace nodediff
