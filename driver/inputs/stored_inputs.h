#pragma once

#include <string>
#include <vector>

#include "engine/generate/request.h"
#include "importers/tensors/binding.h"

namespace nodediff {

/// The .onnx file that a MODEL argument means. Throws Error for a folder that holds none.
std::string model_file(const std::string& model);

/// The inputs that come with a model; empty if there are none.
std::string inputs_beside(const std::string& model, const Graph& graph, const InputRequest& request);

/// Throws Error, listing what the model wants, for a wrong type or shape.
Value load_input(const Graph& graph, const Edge& input, const TensorEntry& entry, std::vector<std::string>& notes);

}  // namespace nodediff
