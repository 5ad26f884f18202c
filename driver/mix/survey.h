#pragma once

#include <unordered_map>

#include "importers/onnx/rewrite.h"

namespace nodediff::mix_precision {

/// What runs of the reference have shown of graphs and their bodies.
class Survey {
 public:
  struct Range {
    /// The largest finite magnitude, masks aside.
    double largest = 0;
    bool holds_mask = false;
    /// The power of its rounding to the half type, relative to its own, when it was first seen.
    double noise = 0;
  };

  /// Without a half type, ranges are not recorded.
  explicit Survey(DType half = DType::Undefined) : half_(half) {}

  /// Throws InvalidInputs if the reference rejects the inputs.
  void run(const Graph& graph, const Values& inputs);

  SeenTypes types;
  /// Of float32 tensors.
  std::unordered_map<const Edge*, Range> ranges;
  /// Over all runs. A node that never ran has none.
  std::unordered_map<const Node*, double> work;

 private:
  void record(const Graph& graph, std::span<const ValueId> edges, std::span<const Value> values);

  DType half_;
};

}  // namespace nodediff::mix_precision
