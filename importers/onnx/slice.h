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

}  // namespace nodediff
