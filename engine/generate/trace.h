#pragma once

#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "nodediff/graph.h"

// Follows an input through the nodes that only pass it on, to those that give it a meaning.

namespace nodediff::inputs {

/// The right outputs of a node, or none where they cannot be had.
using Evaluate = Values (*)(const Node& node, const Values& operands);

/// A graph, with the node whose body it is.
struct Frame {
  const Graph* graph = nullptr;
  const Node* owner = nullptr;
  std::shared_ptr<const Frame> parent;
  /// Set in the outermost.
  Evaluate evaluate = nullptr;
};

/// One input of one node.
struct NodeInput {
  std::shared_ptr<const Frame> frame;
  const Node* node = nullptr;
  std::size_t position = 0;

  NodeInput sibling(std::size_t other) const { return {frame, node, other}; }
  ValueId edge() const { return position < node->inputs.size() ? node->inputs[position] : kAbsent; }
};

struct Use {
  NodeInput reading;
  /// The Add, Sub, Mul, Div and Scaler nodes on the way, in order.
  std::vector<NodeInput> arithmetic;
  /// It arrives with its shape unchanged, but for broadcasting.
  bool same_shape = true;
  /// The type that it arrives in.
  DType dtype = DType::Undefined;
};

/// Every reading of the input, those that pass it on included.
std::vector<Use> uses_of(const Graph& graph, ValueId input, Evaluate evaluate);

/// Finds out about operands, by running as little as it must of the graph on placeholder inputs.
class PartialEvaluator {
 public:
  /// One per input of the graph. Those that are absent, and whatever depends on them, stay unknown.
  explicit PartialEvaluator(Values placeholders) : placeholders_(std::move(placeholders)) {}

  /// These give nothing where the answer cannot be found.
  Tensor tensor(const NodeInput& reading);
  std::optional<Shape> shape(const NodeInput& reading);
  std::optional<std::int64_t> extent(const NodeInput& reading, std::int64_t axis);

 private:
  Value value(const NodeInput& reading, int depth);

  Values placeholders_;
  std::map<const Node*, Values> results_;
};

/// The operand if it depends on no input of the graph; otherwise no tensor.
inline Tensor constant_at(const NodeInput& reading) { return PartialEvaluator({}).tensor(reading); }

}  // namespace nodediff::inputs
