#pragma once

#include <set>
#include <span>
#include <string>

#include "nodediff/graph.h"

namespace nodediff {

/// Writes FOLDER/ROLE_N.pb for each value, as ONNX's test data has them. ROLE is "input" or "output".
void save_test_data(const std::string& folder, std::string_view role, const Graph& graph,
                    std::span<const ValueId> edges, std::span<const Value> values);

/// Whether `save_test_data` might write a file of this name, or a reader take it for one that it wrote.
bool is_test_data_name(const std::string& name);

/// The names of the files that `save_dump` might write for these edges.
std::set<std::string> dump_names(const Graph& graph, std::span<const ValueId> edges);
/// Writes a file per value, .npy where NumPy has the type and .pb otherwise, and a manifest.
void save_dump(const std::string& folder, const Graph& graph, std::span<const ValueId> edges,
               std::span<const Value> values);

}  // namespace nodediff
