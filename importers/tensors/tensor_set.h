#pragma once

#include <string>
#include <vector>

#include "importers/tensors/formats.h"
#include "nodediff/graph.h"

namespace nodediff {

struct TensorEntry {
  /// Its key in an archive or manifest, or else its file's path in the folder without the extension.
  std::string name;
  /// The name inside a TensorProto.
  std::string inner_name;
  std::string file;
  /// Its file holds one value and nothing says what that is called, but for the file's own name.
  bool nameless = false;
  /// Thread-safe. Throws Error, naming the file.
  std::function<Value(const Type& expected)> load;
};

/// The tensors of one run of a model.
struct TensorSet {
  /// The file or folder.
  std::string source;
  std::vector<TensorEntry> entries;
  /// A folder's files of data in formats that are not read. Loading one throws an Error that says what to do.
  std::vector<TensorEntry> unread;
};

struct OpenOptions {
  /// The model, without which Kyanite's check data cannot be read.
  const Graph* graph = nullptr;
  /// Which of Polygraphy's runners to take, by any part of its name. Empty for the first.
  std::string runner;
};

/// A tensor file, a folder of them, or a folder of test_data_set_N folders. In a folder, archives that hold the same
/// names are successive sets. It gives at least one set, and reads no elements yet.
/// Throws Error, naming the file and the cause.
std::vector<TensorSet> open_tensors(const std::string& path, const OpenOptions& options = {});

/// The folder's test_data_set_N folders, in order.
std::vector<std::string> data_set_folders(const std::string& folder);
/// Whether the extension is one of a tensor file.
bool is_tensor_file(const std::string& path);

}  // namespace nodediff
