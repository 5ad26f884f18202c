#pragma once

#include "importers/tensors/binding.h"

namespace nodediff {

/// What `--inputs PATH` holds, as one binding per sample, with the outputs that lie in or beside it. Samples may be
/// files, subfolders, or slices of arrays whose first axis the model has no room for. Throws Error, naming the file.
std::vector<Binding> open_samples(const std::string& path, const Graph& graph);

}  // namespace nodediff
