#pragma once

#include "importers/tensors/binding.h"

// Several runs of a model in one set of tensors, told apart by folders (run0/x, run1/x) or numbers (x_0, x_1).

namespace nodediff {

/// One set per run, in order, whose tensors have lost the part of their names that tells the run. An input that no run
/// has for itself goes with each, and so does a tensor that the model lacks. It gives at least one set.
std::vector<TensorSet> split_runs(const TensorSet& set, const Graph& graph);

/// The same for a dump, whose names may be the runtime's own, and whose folders may stand for layers.
std::vector<TensorSet> split_dumped_runs(const TensorSet& set, const Graph& graph);

/// What `--inputs PATH` holds, as one binding per sample, with the outputs that lie in or beside it. Samples may be
/// files, subfolders, or slices of arrays whose first axis the model has no room for. Throws Error, naming the file.
std::vector<Binding> open_samples(const std::string& path, const Graph& graph);

}  // namespace nodediff
