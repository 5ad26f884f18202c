#include "engine/ir/ops/control.h"

#include "engine/support/text.h"
#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

void require_signature(const NodeReader& node, std::size_t position, std::size_t inputs, std::size_t outputs) {
  const Graph& body = *node.node().bodies[position];
  require(body.inputs.size() - body.captures == inputs && body.outputs.size() == outputs,
          "graph '{}' must have {} inputs and {} outputs, but has {} and {}", body.name, inputs, outputs,
          body.inputs.size() - body.captures, body.outputs.size());
}

op::If read_if(NodeReader& node) {
  const op::If op{op::traits_within(node.node()), node.body("then_branch"), node.body("else_branch")};
  require_signature(node, op.then_body, 0, node.output_count());
  require_signature(node, op.else_body, 0, node.output_count());
  return op;
}

op::Loop read_loop(NodeReader& node) {
  const std::size_t carried = std::max<std::size_t>(node.input_count(), 2) - 2;
  require(carried <= node.output_count(), "each of its {} carried values needs an output", carried);
  require_signature(node, node.body("body"), 2 + carried, 1 + node.output_count());
  return {op::traits_within(node.node()), carried};
}

op::Scan read_scan(NodeReader& node) {
  const bool batched = node.opset() < 9;
  const std::int64_t inputs = static_cast<std::int64_t>(node.input_count()) - (batched ? 1 : 0);
  const std::int64_t scanned = node.integer("num_scan_inputs");
  require(scanned >= 1 && scanned <= inputs && inputs - scanned <= node.output_count(),
          "num_scan_inputs={} does not fit the node's inputs and outputs", scanned);
  require_signature(node, node.body("body"), inputs, node.output_count());
  const auto read_scans = [&](std::string_view axes_name, std::string_view directions_name, std::size_t count) {
    const std::vector<std::int64_t> axes = node.integers(axes_name);
    const std::vector<std::int64_t> directions = node.integers(directions_name);
    require((axes.empty() || axes.size() == count) && (directions.empty() || directions.size() == count),
            "{} and {} must have {} elements", axes_name, directions_name, count);
    std::vector<op::Scan::Scanned> scans(count);
    for (std::size_t i = 0; i < count; ++i)
      scans[i] = {axes.empty() ? 0 : axes[i], !directions.empty() && directions[i] != 0};
    return scans;
  };
  const std::size_t states = inputs - scanned;
  return {op::traits_within(node.node()), states,
          read_scans("scan_input_axes", batched ? "directions" : "scan_input_directions", scanned),
          read_scans("scan_output_axes", "scan_output_directions", node.output_count() - states), batched};
}

op::SequenceMap read_sequence_map(NodeReader& node) {
  require_signature(node, node.body("body"), node.input_count(), node.output_count());
  return {op::traits_within(node.node())};
}

const Rules kRules{{"If", read_if}, {"Loop", read_loop}, {"Scan", read_scan}, {"SequenceMap", read_sequence_map}};

}  // namespace
}  // namespace nodediff::onnx_io
