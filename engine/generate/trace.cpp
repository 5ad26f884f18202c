#include "engine/generate/trace.h"

#include <algorithm>
#include <deque>
#include <set>

#include "engine/ir/shapes.h"

namespace nodediff::inputs {
namespace {

constexpr int kDeepestOperand = 2000;
constexpr std::size_t kLongestArithmetic = 8;

bool is_any(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, node.op_type) > 0;
}

bool keeps_shape(const Node& node) {
  return is_any(node, {"Identity", "Cast", "CastLike", "Dropout", "QuantizeLinear", "DequantizeLinear", "Imputer"});
}

/// The use that a node's outputs inherit, if it hands the values on.
std::optional<Use> passed_on(Use use) {
  const Node& node = *use.reading.node;
  const bool first = use.reading.position == 0;
  if (is_any(node, {"Add", "Sub", "Mul", "Scaler"}) || (first && node.op_type == "Div")) {
    use.arithmetic.push_back(use.reading);
    return use.arithmetic.size() <= kLongestArithmetic ? std::optional(use) : std::nullopt;
  }
  if (const std::optional<DType> cast = node.op.traits().cast) use.dtype = *cast;
  if (first && keeps_shape(node)) return use;
  if (first && is_integer(use.dtype) && is_any(node, {"Clip", "Min", "Max", "Abs", "Mod"})) return use;
  if (first && is_any(node, {"Floor", "Round"})) return use;
  if (!first && node.op_type == "Where") return use;
  use.same_shape = false;
  if (is_any(node, {"Concat", "FeatureVectorizer"}) || (first && node.op.traits().moves)) return use;
  if (first && is_any(node, {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Slice", "Split", "Pad", "Expand", "Tile",
                             "Transpose", "SplitToSequence", "SequenceAt", "OptionalGetElement"}))
    return use;
  return std::nullopt;
}

/// The input of a body that an input of its node becomes.
ValueId body_input(const Node& node, std::size_t position, const Graph& body) {
  const std::size_t from_end = node.inputs.size() - position;
  if (from_end <= node.captures) return body.inputs[body.inputs.size() - from_end];
  return position + body.captures < body.inputs.size() ? body.inputs[position] : kAbsent;
}

/// The same reading as the graph around a body sees it, where the body only takes the value in.
NodeInput outermost(NodeInput reading) {
  while (reading.frame->owner != nullptr && reading.edge() != kAbsent) {
    const Frame& frame = *reading.frame;
    const std::vector<ValueId>& inputs = frame.graph->inputs;
    const std::size_t at = std::ranges::find(inputs, reading.edge()) - inputs.begin();
    const bool captured = at + frame.graph->captures >= inputs.size();
    if (at == inputs.size() || (!captured && frame.owner->op_type == "Scan")) break;
    reading = NodeInput{frame.parent, frame.owner, captured ? frame.owner->inputs.size() - (inputs.size() - at) : at};
  }
  return reading;
}

class Tracer {
 public:
  std::vector<Use> trace(const Graph& graph, ValueId input, Evaluate evaluate) {
    reach(std::make_shared<Frame>(Frame{.graph = &graph, .evaluate = evaluate}), input,
          {.dtype = graph.edges[input].type.dtype});
    // Following a use appends more.
    std::size_t next = 0;
    while (next < uses_.size()) follow(uses_[next++]);
    return {uses_.begin(), uses_.end()};
  }

 private:
  void follow(const Use& use) {
    const auto& [frame, node, position] = use.reading;
    for (const std::shared_ptr<const Graph>& body : node->bodies)
      reach(std::make_shared<Frame>(Frame{body.get(), node, frame}), body_input(*node, position, *body), use);
    const std::optional<Use> passed = passed_on(use);
    if (!passed) return;
    for (const ValueId output : node->outputs) reach(frame, output, *passed);
  }

  void reach(const std::shared_ptr<const Frame>& frame, ValueId edge, Use use) {
    const Graph& graph = *frame->graph;
    if (edge == kAbsent || !seen_.emplace(&graph, edge).second) return;
    for (const NodeId reader : graph.edges[edge].readers) {
      const Node& node = graph.nodes[reader];
      for (std::size_t position = 0; position < node.inputs.size(); ++position) {
        use.reading = {frame, &node, position};
        if (node.inputs[position] == edge) uses_.push_back(use);
      }
    }
    if (frame->owner == nullptr) return;
    // A Loop's body gives its condition first.
    const std::size_t skipped = frame->owner->op_type == "Loop" ? 1 : 0;
    for (std::size_t i = skipped; i < graph.outputs.size() && i - skipped < frame->owner->outputs.size(); ++i) {
      if (graph.outputs[i] == edge) reach(frame->parent, frame->owner->outputs[i - skipped], use);
    }
  }

  std::deque<Use> uses_;
  std::set<std::pair<const Graph*, ValueId>> seen_;
};

}  // namespace

std::vector<Use> uses_of(const Graph& graph, ValueId input, Evaluate evaluate) {
  return Tracer().trace(graph, input, evaluate);
}

Value PartialEvaluator::value(const NodeInput& reading, int depth) {
  const NodeInput outer = outermost(reading);
  if (outer.edge() == kAbsent || depth > kDeepestOperand) return {};
  const Graph& graph = *outer.frame->graph;
  const Edge& edge = graph.edges[outer.edge()];
  if (edge.constant) return edge.constant;
  if (edge.producer == kAbsent) {
    const std::size_t at = std::ranges::find(graph.inputs, outer.edge()) - graph.inputs.begin();
    return outer.frame->owner == nullptr && at < placeholders_.size() ? placeholders_[at] : Value();
  }
  const Node& node = graph.nodes[edge.producer];
  const auto [known, fresh] = results_.try_emplace(&node);
  if (fresh) {
    Values operands;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      operands.push_back(value({outer.frame, &node, i}, depth + 1));
      if (!operands.back() && node.inputs[i] != kAbsent) return {};
    }
    const Frame* root = outer.frame.get();
    while (root->parent) root = root->parent.get();
    known->second = root->evaluate(node, operands);
  }
  const std::size_t output = std::ranges::find(node.outputs, outer.edge()) - node.outputs.begin();
  return output < known->second.size() ? known->second[output] : Value();
}

Tensor PartialEvaluator::tensor(const NodeInput& reading) {
  const Value found = value(reading, 0);
  return found.is_tensor() ? found.tensor().dense() : Tensor();
}

std::optional<Shape> PartialEvaluator::shape(const NodeInput& reading) {
  NodeInput source = outermost(reading);
  while (source.edge() != kAbsent) {
    const Graph& graph = *source.frame->graph;
    const Edge& edge = graph.edges[source.edge()];
    if (edge.type.dimensions && std::ranges::none_of(*edge.type.dimensions, &Dimension::is_open)) {
      Shape shape;
      for (const Dimension& dimension : *edge.type.dimensions) shape.push_back(dimension.size);
      return shape;
    }
    if (edge.producer == kAbsent || !keeps_shape(graph.nodes[edge.producer])) break;
    source = outermost({source.frame, &graph.nodes[edge.producer], 0});
  }
  const Value found = value(source, 0);
  return found.is_tensor() ? std::optional(found.tensor().shape()) : std::nullopt;
}

std::optional<std::int64_t> PartialEvaluator::extent(const NodeInput& reading, std::int64_t axis) {
  const std::optional<Shape> found = shape(reading);
  if (!found || axis < -std::ssize(*found) || axis >= std::ssize(*found)) return std::nullopt;
  return (*found)[resolve_axis(axis, std::ssize(*found))];
}

}  // namespace nodediff::inputs
