#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "nodediff/graph.h"

// Writes models of mixed precision from the user's own nodes. Each comes as a graph, which can be run or saved. Its
// inputs and outputs are as they were, and its functions are inlined.

namespace nodediff {

/// For a graph and each of its bodies: by edge, the element type of a tensor that was seen. Undefined for all else.
using SeenTypes = std::unordered_map<const Graph*, std::vector<DType>>;

/// What stands for minus infinity in a mask of this half type. The sum of two is still finite.
double mask_value(DType half);

/// Moves nodes from float32 to a half type.
class Narrower {
 public:
  /// The graph and the types must outlive it.
  Narrower(const Graph& graph, const SeenTypes& types, DType to);

  /// Whether a node that was seen has a float32 form and a half one.
  bool can_narrow(const Graph& within, NodeId node) const;
  /// With `raises_masks`, constants at or below kLargestSentinel become `mask_value`.
  std::shared_ptr<const Graph> narrowed(const std::unordered_set<const Node*>& nodes, bool raises_masks);

 private:
  const Graph& graph_;
  const SeenTypes& types_;
  DType to_;
  /// Of the default domain. It is raised where that brings bfloat16 to more operators.
  int opset_;
  std::map<const Edge*, Tensor> narrowed_constants_;
};

/// The copy, with those tensors made as the original makes them that are `restored`. `pairs` gives the original's edge
/// for edges of the copy. Throws Unsupported if the two opsets cannot be brought together.
std::shared_ptr<const Graph> spliced(const Graph& original, const Graph& copy, const SeenTypes& types,
                                     const std::map<ValueId, ValueId>& pairs, const std::set<ValueId>& restored);

/// The files that a model's weights lie in, beside the model itself.
std::vector<std::string> weight_files(const Graph& graph);

/// Saves one of these graphs. If `apart`, or if they are too large for one file, its weights go to PATH.data. Gives the
/// files written.
std::vector<std::string> save_model(const Graph& graph, const std::string& path, bool apart);

}  // namespace nodediff
