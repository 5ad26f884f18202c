#pragma once

#include <vector>

#include "engine/evaluate/oracle.h"
#include "engine/evaluate/settings.h"
#include "engine/pairing/similarity.h"
#include "importers/tensors/binding.h"

// Finds by value what the files of a dump hold, where their names or layouts are not the model's. A search that is
// stopped changes nothing.

namespace nodediff::dump {

struct Placed {
  /// The tensors that were bound anew.
  std::vector<ValueId> edges;
  /// Of those that are not stored as the model has them.
  std::vector<Layout> layouts;
};

/// The graph's inputs that no file is named after, unless the user gives them otherwise, and those that are stored in
/// another layout.
enum class MissingInputs { Sought, Given };
Placed place_inputs(Binding& binding, const Graph& graph, const Oracle& oracle, MissingInputs missing,
                    const CheckSettings& settings);

/// The outputs of nodes.
Placed place_results(Binding& binding, const Graph& graph, const Values& inputs, const Placed& placed_inputs,
                     const Oracle& oracle, const CheckSettings& settings);

}  // namespace nodediff::dump
