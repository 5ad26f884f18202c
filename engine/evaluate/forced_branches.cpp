#include "engine/evaluate/forced_branches.h"

#include <algorithm>

#include "engine/analysis/structure.h"
#include "engine/ir/ops/control.h"

namespace nodediff {
namespace {

Value filled(const Value& like, std::int64_t value) {
  const bool is_one = like.is_tensor() && like.tensor().size() == 1;
  return is_one ? Tensor::of_integers(like.dtype(), like.tensor().shape(), {value}) : like;
}

/// The inputs on which an If takes its other branch, or a Loop runs once.
Values forcing(const Node& node, std::span<const Value> inputs) {
  Values forced(inputs.begin(), inputs.end());
  if (node.op.get_if<op::If>() != nullptr) {
    forced[0] = filled(forced[0], forced[0].tensor().to_integers()[0] == 0 ? 1 : 0);
  } else {
    forced[0] = forced[0] ? filled(forced[0], 1) : Tensor::of_integers(DType::Int64, {}, {1});
    if (forced.size() > 1 + node.captures) forced[1] = filled(forced[1], 1);
  }
  return forced;
}

/// Whether what decides if its bodies run can change from run to run.
bool is_undecided(const Structure& structure, const Node& node) {
  const Graph& graph = structure.graph;
  const auto has_open_shape = [&](ValueId input) {
    const auto& dimensions = graph.edges[input].type.dimensions;
    return !dimensions || std::ranges::any_of(*dimensions, &Dimension::is_open);
  };
  const auto varies = [&](ValueId edge) {
    if (edge == kAbsent || graph.edges[edge].constant) return false;
    const NodeId producer = graph.edges[edge].producer;
    return !structure.is_fixed(edge) || (structure.role(producer) == Structure::Role::ShapeDerived &&
                                         std::ranges::any_of(graph.inputs, has_open_shape));
  };
  if (node.op.get_if<op::If>() != nullptr) return varies(node.inputs[0]);
  const std::size_t controls = std::min<std::size_t>(2, node.inputs.size() - node.captures);
  return node.op.get_if<op::Loop>() != nullptr && std::ranges::any_of(std::span(node.inputs).first(controls), varies);
}

}  // namespace

ForcedBranches::ForcedBranches(const Graph& graph, const Oracle& oracle, std::span<const CandidateResult* const> so_far)
    : oracle_(oracle) {
  for (const CandidateResult* result : so_far) {
    std::set<std::string> reached;
    for (const NodeResult& node : result->nodes) reached.insert(node.name);
    find_unreached(graph, reached);
  }
}

bool ForcedBranches::find_unreached(const Graph& graph, const std::set<std::string>& reached) {
  const Structure structure(graph);
  bool any = false;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    any = any || (!graph.is_constant(id) && !reached.contains(node.name));
    for (const auto& body : node.bodies) {
      if (!find_unreached(*body, reached)) continue;
      any = true;
      if (is_undecided(structure, node)) owners_.insert(&node);
    }
  }
  return any;
}

Result<Expected> ForcedBranches::evaluate(const Node& node, std::span<const Value> inputs,
                                          const Rounding& rounding) const {
  Result<Expected> expected = oracle_.evaluate(node, inputs, rounding);
  if (!expected || !rounding.on_body || !owners_.contains(&node)) return expected;
  const Graph* forced = nullptr;
  Values fed;
  Rounding watched{.values_only = true};
  watched.on_body = [&](const Graph& body, const Values& body_inputs, std::int64_t /*iteration*/) {
    forced = &body;
    fed = body_inputs;
  };
  if (oracle_.evaluate(node, forcing(node, inputs), watched) && forced != nullptr) rounding.on_body(*forced, fed, 0);
  return expected;
}

}  // namespace nodediff
