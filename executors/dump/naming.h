#pragma once

#include <map>

#include "engine/pairing/by_value.h"

namespace nodediff::dump {

/// By edge, the file that stands for a node's result, given what names and what values propose.
///
/// A file that has a node's name is that node's result, unless the names are wrong as a whole; that of a graph's output
/// always is. No file stands for two tensors, so a node that only moves data is not credited with its input's file.
/// `input_layouts` are the other layouts that inputs were found in.
std::map<ValueId, Similarity> assign_files(const Graph& graph, const Observations& files, const PairingPriors& priors,
                                           const Matches& matches, const std::vector<Layout>& input_layouts);

}  // namespace nodediff::dump
