#pragma once

#include <limits>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "nodediff/graph.h"

namespace nodediff {

struct SliceOptions {
  /// A constant of more bytes is left out of the model, as external data in a file of this name.
  std::size_t detach_above = std::numeric_limits<std::size_t>::max();
  std::string data_file = "weights.bin";
  /// The outputs' shapes, which onnx.checker and some runtimes insist on. They may spare a runtime working them out.
  bool declare_shapes = true;
  /// An opset up to this one stays, since it can steer an optimiser. A later one is lowered as far as the nodes allow.
  int keep_opset_to = std::numeric_limits<int>::max();
};

/// A window as a model of its own, made of the user's own nodes.
struct Slice {
  struct Detached {
    std::string name;
    Tensor tensor;
    /// Where the model says that it lies in the data file.
    std::size_t offset = 0;
  };

  /// A serialised ModelProto. Its inputs are the window's. Its outputs are the window's without repeats, then a copy
  /// of each shared output.
  std::string model;
  std::vector<Detached> detached;
};

/// Takes one type per input and one value per constant of the window.
Slice slice_model(const Window& window, std::span<const Type> inputs, std::span<const Value> constants,
                  const SliceOptions& options = {});

/// What `slice_model` takes for one window.
struct SlicePart {
  const Window* window = nullptr;
  std::span<const Type> inputs;
  std::span<const Value> constants;
  /// Put before each of its names.
  std::string prefix;
};

/// Whether the graph's file declares a later IR version or opset than these.
bool is_newer_than(const Graph& graph, int ir_version, int opset);

/// Whether the two can lie in one model.
bool are_from_one_file(const Window& a, const Window& b);

/// The windows side by side in one model. Its outputs are those of each in turn, then all the copies.
Slice slice_model(std::span<const SlicePart> parts, const SliceOptions& options = {});

}  // namespace nodediff
