#include "importers/onnx/rewrite.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>
#include <filesystem>

#include "engine/ir/elements.h"
#include "engine/platform/files.h"
#include "engine/support/text.h"
#include "importers/onnx/draft.h"
#include "importers/onnx/proto_walk.h"
#include "importers/onnx/schemas.h"
#include "importers/onnx/tensor_proto.h"

namespace nodediff {
namespace {

using onnx_io::Draft;

/// Convolutions, pooling and most activations take bfloat16 only from this opset on.
constexpr int kBFloat16Opset = 22;
/// Protobuf's limit is 2 GiB, with the nodes.
constexpr std::size_t kMostBytesInside = std::size_t{1900} << 20U;
constexpr std::size_t kPage = 4096;

/// Whether this holds for any node of the graph or of its bodies.
template <class Holds>
bool any_node(const Graph& graph, const Holds& holds) {
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const auto within = [&](const auto& body) { return any_node(*body, holds); };
    if (holds(graph, id) || std::ranges::any_of(graph.nodes[id].bodies, within)) return true;
  }
  return false;
}

/// The edge that a QDQ pair quantises to give this one, if it is used for nothing else; otherwise this one. Readers
/// that stay quantised need the pair, or a runtime would run them in float32.
ValueId before_quantiser(const Graph& copy, const std::map<ValueId, ValueId>& pairs, ValueId pair) {
  const auto source_of = [&](ValueId edge, bool OpTraits::* trait) {
    const NodeId producer = edge != kAbsent ? copy.edges[edge].producer : kAbsent;
    return producer != kAbsent && copy.nodes[producer].op.traits().*trait ? copy.nodes[producer].inputs[0] : kAbsent;
  };
  const ValueId source = source_of(source_of(pair, &OpTraits::dequantize), &OpTraits::quantize);
  const bool is_free = source != kAbsent && !pairs.contains(source) && copy.edges[source].readers.size() == 1;
  return is_free && std::ranges::count(copy.outputs, pair) == 0 ? source : pair;
}

/// Writes what the outputs need, each tensor from the model that is to make it.
class Splice {
 public:
  Splice(const Graph& original, const Graph& copy, const SeenTypes& types, const std::map<ValueId, ValueId>& pairs,
         const std::set<ValueId>& restored)
      : draft_(copy, types, std::max(onnx_io::opset_of(original), onnx_io::opset_of(copy)), {}),
        original_{original, Draft::Ports(original.edges.size())},
        copy_{copy, draft_.input_ports()} {
    for (const auto& [pair, edge] : pairs) {
      if (restored.contains(edge)) {
        copy_.taken.emplace(before_quantiser(copy, pairs, pair), edge);
      } else {
        original_.taken.emplace(edge, pair);
      }
    }
  }

  std::shared_ptr<const Graph> write() {
    for (const ValueId output : copy_.graph.outputs) make(output);
    return draft_.finish(copy_.ports);
  }

 private:
  struct Side {
    const Graph& graph;
    Draft::Ports ports;
    /// The edges that it takes from the other side, and that side's for each.
    std::map<ValueId, ValueId> taken;
    std::vector<bool> begun = std::vector<bool>(graph.edges.size());

    bool lacks(ValueId edge) const {
      return edge != kAbsent && ports[edge].versions == nullptr && !graph.edges[edge].constant;
    }
  };

  /// Without recursion, since a graph may be thousands of nodes deep.
  void make(ValueId output) {
    std::vector<std::pair<Side*, ValueId>> pending{{&copy_, output}};
    while (!pending.empty()) {
      const auto [side, edge] = pending.back();
      if (!side->lacks(edge)) {
        pending.pop_back();
        continue;
      }
      Side& other = side == &copy_ ? original_ : copy_;
      const auto twin = side->taken.find(edge);
      const bool is_taken = twin != side->taken.end() && !other.graph.edges[twin->second].constant;
      const NodeId producer = side->graph.edges[edge].producer;
      if (!is_taken && producer == kAbsent)
        unsupported("a restored node reads input '{}', which the converted model lacks", side->graph.edges[edge].name);
      const std::size_t before = pending.size();
      Side& from = is_taken ? other : *side;
      const std::vector<ValueId> needs = is_taken ? std::vector{twin->second} : side->graph.nodes[producer].inputs;
      for (auto need = needs.rbegin(); need != needs.rend(); ++need) {
        if (from.lacks(*need)) pending.emplace_back(&from, *need);
      }
      if (pending.size() > before) {
        if (side->begun[edge]) unsupported("the two models make '{}' in another order", side->graph.edges[edge].name);
        side->begun[edge] = true;
      } else if (is_taken) {
        side->ports[edge] = other.ports[twin->second];
      } else {
        add(*side, producer);
      }
    }
  }

  /// The node's other outputs may be taken from the other side.
  void add(Side& side, NodeId node) {
    std::map<ValueId, Draft::Port> spared;
    for (const ValueId output : side.graph.nodes[node].outputs) {
      if (side.taken.contains(output)) spared[output] = side.ports[output];
    }
    draft_.add(side.graph, node, side.ports);
    for (const auto& [output, port] : spared) {
      const Side& other = &side == &copy_ ? original_ : copy_;
      if (!other.graph.edges[side.taken.at(output)].constant) side.ports[output] = port;
    }
  }

  Draft draft_;
  Side original_;
  Side copy_;
};

}  // namespace

double mask_value(DType half) { return half == DType::Float16 ? -30000 : round_to(half, lowest_of(half) / 4); }

Narrower::Narrower(const Graph& graph, const SeenTypes& types, DType to)
    : graph_(graph), types_(types), to_(to), opset_(onnx_io::opset_of(graph)) {
  const auto gains = [&](const Graph& within, NodeId id) {
    return !within.is_constant(id) && types.contains(&within) && !can_narrow(within, id) &&
           onnx_io::half_form(within.nodes[id], types.at(&within), to, kBFloat16Opset);
  };
  const auto stays = [&](const Graph& within, NodeId id) {
    return !onnx_io::can_lift(within, id, types, kBFloat16Opset);
  };
  if (to == DType::BFloat16 && opset_ < kBFloat16Opset && any_node(graph, gains) && !any_node(graph, stays))
    opset_ = kBFloat16Opset;
}

bool Narrower::can_narrow(const Graph& within, NodeId node) const {
  return types_.contains(&within) && onnx_io::half_form(within.nodes[node], types_.at(&within), to_, opset_);
}

std::shared_ptr<const Graph> Narrower::narrowed(const std::unordered_set<const Node*>& nodes, bool raises_masks) {
  Draft draft(graph_, types_, opset_, {to_, &nodes, raises_masks, &narrowed_constants_});
  Draft::Ports ports = draft.input_ports();
  for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) draft.add(graph_, id, ports);
  return draft.finish(ports);
}

std::shared_ptr<const Graph> spliced(const Graph& original, const Graph& copy, const SeenTypes& types,
                                     const std::map<ValueId, ValueId>& pairs, const std::set<ValueId>& restored) {
  return Splice(original, copy, types, pairs, restored).write();
}

std::vector<std::string> weight_files(const Graph& graph) {
  const onnx_io::ModelFile& file = *onnx_io::origin_of(graph).file;
  std::set<std::string> paths;
  const auto add = [&](const onnx::TensorProto& tensor) {
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") paths.insert(std::filesystem::path(onnx_io::folder_of(file)) / entry.value());
    }
  };
  std::ranges::for_each(file.proto->graph().initializer(), add);
  for (const onnx::NodeProto* node : onnx_io::all_nodes(*file.proto->mutable_graph())) {
    for (const onnx::AttributeProto& attribute : node->attribute()) {
      add(attribute.t());
      std::ranges::for_each(attribute.g().initializer(), add);
    }
  }
  return {paths.begin(), paths.end()};
}

std::vector<std::string> save_model(const Graph& graph, const std::string& path, bool apart) {
  const onnx_io::ModelFile& file = *onnx_io::origin_of(graph).file;
  std::size_t bytes = 0;
  for (const auto& [proto, tensor] : file.detached) bytes += tensor.byte_size() + kPage;
  apart = (apart && bytes > 0) || bytes > kMostBytesInside;
  const std::string data_path = path + ".data";

  onnx::ModelProto model = *file.proto;
  std::string data;
  if (apart) data.reserve(bytes);
  for (int i = 0; i < model.graph().initializer_size(); ++i) {
    const auto weight = file.detached.find(&file.proto->graph().initializer(i));
    if (weight == file.detached.end()) continue;
    onnx::TensorProto& proto = *model.mutable_graph()->mutable_initializer(i);
    std::string packed = onnx_io::packed_bytes(weight->second);
    if (!apart) {
      proto.set_raw_data(std::move(packed));
      continue;
    }
    data.resize((data.size() + kPage - 1) / kPage * kPage);
    onnx_io::set_external(proto, std::filesystem::path(data_path).filename(), data.size(), packed.size());
    data += packed;
  }
  std::string serialised;
  require(model.SerializeToString(&serialised), "{}: the model is too large for one ONNX file", path);
  if (apart) write_file(data_path, data);
  write_file(path, serialised);
  return apart ? std::vector{path, data_path} : std::vector{path};
}

}  // namespace nodediff
