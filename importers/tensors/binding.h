#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/support/names.h"
#include "importers/tensors/tensor_set.h"

namespace nodediff {

/// Which stored tensor stands for which of a graph's inputs and node outputs.
struct Binding {
  std::string source;
  std::map<ValueId, TensorEntry> entries;
  /// The names that stand for nothing in the graph, and those that could stand for several things.
  std::vector<std::string> unknown;
  std::vector<std::string> ambiguous;
  /// The tensors of those names.
  std::vector<TensorEntry> unplaced;
};

/// Matches by name, then by name with punctuation replaced, then by position (input_N, output_N, arr_N).
Binding bind_tensors(const TensorSet& set, const Graph& graph);

/// The input or output that a name such as input_N, output_N or arr_N stands for; kAbsent for any other.
ValueId edge_at_position(std::string_view name, const Graph& graph);

/// A name without what saving it as a file may have changed.
std::string loose_name(std::string_view name);

/// The value in the element type that the model wants, where that keeps its meaning; otherwise as it is.
Value convert_stored(const Value& value, const Type& wanted);

}  // namespace nodediff
