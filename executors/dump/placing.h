#pragma once

#include <string>
#include <vector>

#include "engine/reference/oracle.h"
#include "importers/tensors/binding.h"

// Finds by value what the files of a dump hold, whatever their names and layouts. Each function gives the names of the
// tensors that it bound anew.

namespace nodediff::dump {

/// The graph's inputs that no file is named after, unless the user gives them otherwise, and those that are stored in
/// another layout.
enum class MissingInputs { Sought, Given };
std::vector<std::string> place_inputs(Binding& binding, const Graph& graph, const Oracle& oracle,
                                      MissingInputs missing);

/// The outputs of nodes. `arithmetic` is what the runtime may have used.
std::vector<std::string> place_results(Binding& binding, const Graph& graph, const Values& inputs, const Oracle& oracle,
                                       const Arithmetic& arithmetic);

}  // namespace nodediff::dump
