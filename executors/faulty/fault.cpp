#include <algorithm>
#include <array>
#include <cmath>

#include "engine/support/text.h"
#include "executors/faulty/faulty.h"

namespace nodediff::faulty {
namespace {

/// In the order of Fault::Kind.
const std::vector<std::string> kKinds{"scale", "offset", "element",        "tail",  "border", "transpose", "nan",
                                      "zeros", "tf32",   "f16-accumulate", "flaky", "crash",  "hang",      "fused"};

const Graph* find_owner(const Graph& graph, const std::string& name, std::vector<std::string>& names) {
  for (const Node& node : graph.nodes) {
    if (node.name == name) return &graph;
    names.push_back(node.name);
    for (const auto& body : node.bodies) {
      if (const Graph* owner = find_owner(*body, name, names)) return owner;
    }
  }
  return nullptr;
}

}  // namespace

NodeId producer_of(const Graph& graph, const Node& node) {
  for (const ValueId input : node.inputs) {
    if (input != kAbsent && !graph.edges[input].constant && graph.edges[input].producer != kAbsent)
      return graph.edges[input].producer;
  }
  return kAbsent;
}

Fault Fault::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  require(colon != std::string_view::npos && colon > 0, "--inject '{}' is not of the form NODE:KIND[=ARG]", text);
  const std::string_view rest = text.substr(colon + 1);
  const std::string_view kind = rest.substr(0, rest.find('='));
  const auto found = std::ranges::find(kKinds, kind);
  require(found != kKinds.end(), "--inject: there is no kind of fault '{}' (there are {}){}", kind, join(kKinds, ", "),
          suggestion(kind, kKinds));
  Fault fault{.node = std::string(text.substr(0, colon)), .kind = static_cast<Kind>(found - kKinds.begin())};
  if (kind.size() == rest.size()) return fault;
  constexpr std::array kWithArgument{Kind::Scale,  Kind::Offset, Kind::Element, Kind::Tail,
                                     Kind::Border, Kind::Flaky,  Kind::Fused};
  require(std::ranges::count(kWithArgument, fault.kind) > 0, "--inject: '{}' takes no argument", kind);
  fault.argument = parse_real(rest.substr(kind.size() + 1), "--inject");
  require(std::isfinite(*fault.argument), "--inject: the argument of '{}' must be finite", kind);
  return fault;
}

void Fault::require_plantable(const Graph& graph) const {
  std::vector<std::string> names;
  const Graph* owner = find_owner(graph, node, names);
  if (owner == nullptr) fail("--inject: the model has no node '{}'{}", node, suggestion(node, names));
  const NodeId id = owner->find_node(node);
  const Node& target = owner->nodes[id];
  require(!owner->is_constant(id), "--inject: node '{}' is a Constant, which never runs", node);
  require(kind != Kind::Tf32 || target.op.traits().product,
          "--inject: tf32 needs a product or convolution, but node '{}' is {}", node, target.op_type);
  require(kind != Kind::Fused || producer_of(*owner, target) != kAbsent,
          "--inject: node '{}' has no producer to be fused with", node);
}

}  // namespace nodediff::faulty
