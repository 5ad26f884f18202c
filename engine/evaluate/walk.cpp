#include "engine/evaluate/walk.h"

#include "engine/evaluate/reference.h"
#include "engine/support/errors.h"
#include "engine/support/text.h"

namespace nodediff {

Values walk(const Graph& graph, std::span<const NodeId> nodes, Edges given, std::span<const ValueId> wanted,
            const NodeHook& hook, const Lookup& outside) {
  std::unordered_map<ValueId, NodeId> last_reader;
  for (const NodeId id : nodes) {
    for (const ValueId input : graph.nodes[id].inputs) last_reader[input] = id;
  }
  for (const ValueId edge : wanted) last_reader[edge] = kAbsent;
  last_reader.erase(kAbsent);

  const auto find = [&](ValueId edge) {
    const auto found = given.find(edge);
    return found != given.end() ? found->second : outside ? outside(edge) : graph.edges[edge].constant;
  };
  for (const NodeId id : nodes) {
    const Node& node = graph.nodes[id];
    Values outputs = hook(id, operands_of(node, find));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] && last_reader.contains(node.outputs[i])) given.emplace(node.outputs[i], std::move(outputs[i]));
    }
    for (const ValueId input : node.inputs) {
      if (input != kAbsent && last_reader[input] == id) given.erase(input);
    }
  }
  Values values;
  for (const ValueId edge : wanted) values.push_back(edge == kAbsent ? Value() : find(edge));
  return values;
}

Edges edges_with(std::span<const ValueId> edges, std::span<const Value> values) {
  Edges all;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (edges[i] != kAbsent && values[i]) all.emplace(edges[i], values[i]);
  }
  return all;
}

Values right_outputs(const Oracle& oracle, const Node& node, const Values& operands, const Rounding& rounding) {
  Result<Expected> expected = oracle.evaluate(node, operands, rounding);
  if (expected) return std::move(expected->values);
  if (expected.failure().kind == Failure::Kind::Unsupported) throw Unsupported(expected.failure().message);
  throw InvalidInputs(text("node '{}' ({}): {}", node.name, node.op_type, expected.failure().message));
}

}  // namespace nodediff
