#include "importers/onnx/graph_import.h"

#include <onnx/defs/attr_proto_util.h>

#include <algorithm>
#include <queue>

#include "engine/ir/ops/basic.h"
#include "engine/ir/ops/control.h"
#include "engine/ir/ops/sequence.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "importers/onnx/functions.h"
#include "importers/onnx/node_reader.h"
#include "importers/onnx/proto_walk.h"
#include "importers/onnx/tensor_proto.h"

namespace nodediff::onnx_io {
namespace {

/// What all graphs of one model share while it is imported.
struct Importing {
  std::shared_ptr<const ModelFile> file;
  NodeNames names;
  Functions functions;
};

/// Where a graph stands: in the model itself, or in one call of a function.
struct Scope {
  std::map<std::string, int> opsets;
  std::shared_ptr<const onnx::GraphProto> instance;
  /// The functions being called, outermost first.
  std::vector<const onnx::FunctionProto*> calls;
  int depth = 0;
};

class GraphImporter {
 public:
  GraphImporter(Importing& importing, const onnx::GraphProto& proto, Scope scope)
      : importing_(importing),
        file_(importing.file),
        proto_(proto),
        scope_(std::move(scope)),
        folder_(folder_of(*file_)) {
    require(++scope_.depth <= kDeepestNesting, "subgraphs and functions are nested more than {} deep", kDeepestNesting);
  }

  std::shared_ptr<const Graph> import(const std::vector<std::string>& captures) {
    graph_->name = proto_.name();
    origin_->file = file_;
    origin_->opsets = scope_.opsets;
    origin_->instance = scope_.instance;
    origin_->is_main = &proto_ == &file_->proto->graph();
    add_sources();
    const std::vector<const onnx::NodeProto*> nodes = define_outputs();
    // A name that this body defines itself hides the outer one, which another body may still read.
    for (const std::string& name : captures)
      graph_->inputs.push_back(ids_.contains(name) ? add_edge(name + ".outer") : define(name));
    graph_->captures = captures.size();
    for (const onnx::NodeProto* node : sorted(nodes)) {
      try {
        add_node(*node);
      } catch (const Error& error) {
        fail("node '{}' ({}): {}", node->name(), node->op_type(), error.what());
      }
    }
    for (const auto& output : proto_.output())
      graph_->outputs.push_back(lookup(output.name(), "the graph's output list"));
    for (const auto* list : {&proto_.value_info(), &proto_.output()}) {
      for (const auto& info : *list) {
        const auto found = ids_.find(info.name());
        if (found == ids_.end() || graph_->edges[found->second].constant ||
            graph_->edges[found->second].producer == kAbsent)
          continue;
        if (!info.has_type()) continue;
        const bool later = is_later_type(info.type().tensor_type().elem_type());
        graph_->edges[found->second].type = later ? Type{Type::Kind::Other} : type_from_proto(info.type());
      }
    }
    graph_->origin = origin_;
    return graph_;
  }

 private:
  ValueId add_edge(const std::string& name) {
    graph_->edges.push_back({.name = name});
    return static_cast<ValueId>(graph_->edges.size() - 1);
  }

  ValueId define(const std::string& name) {
    require(!ids_.contains(name), "tensor '{}' is defined twice", name);
    return ids_[name] = add_edge(name);
  }

  ValueId lookup(const std::string& name, std::string_view reader) const {
    const auto found = ids_.find(name);
    require(found != ids_.end(), "{} reads tensor '{}', which is undefined", reader, name);
    return found->second;
  }

  void set_constant(ValueId edge, const Tensor& value) {
    graph_->edges[edge].constant = value;
    graph_->edges[edge].type = type_of(value);
  }

  void add_sources() {
    for (const auto& initializer : proto_.initializer()) {
      if (origin_->is_main && is_later_type(initializer.data_type())) continue;
      const auto found = file_->detached.find(&initializer);
      set_constant(define(initializer.name()),
                   found != file_->detached.end() ? found->second : tensor_from_proto(initializer, folder_));
    }
    for (const auto& initializer : proto_.sparse_initializer())
      set_constant(define(initializer.values().name()), tensor_from_proto(initializer, folder_));
    for (const auto& input : proto_.input()) {
      if (const auto found = ids_.find(input.name()); found != ids_.end() && graph_->edges[found->second].constant) {
        if (file_->proto->ir_version() >= 4) origin_->overridable.insert(found->second);
        continue;
      }
      if (std::ranges::any_of(proto_.initializer(), [&](const auto& held) { return held.name() == input.name(); }))
        continue;
      graph_->inputs.push_back(define(input.name()));
      graph_->edges.back().type = type_from_proto(input.type());
    }
  }

  std::vector<const onnx::NodeProto*> define_outputs() {
    std::vector<const onnx::NodeProto*> nodes;
    for (const onnx::NodeProto& node : proto_.node()) {
      for (const std::string& output : node.output()) {
        if (output.empty()) continue;
        const ValueId edge = define(output);
        graph_->edges[edge].producer = static_cast<NodeId>(nodes.size());
      }
      nodes.push_back(&node);
    }
    return nodes;
  }

  /// A topological order that is the file's own wherever it can be.
  std::vector<const onnx::NodeProto*> sorted(const std::vector<const onnx::NodeProto*>& nodes) const {
    std::vector<std::vector<std::size_t>> readers(nodes.size());
    std::vector<std::vector<std::size_t>> producers(nodes.size());
    std::vector<std::size_t> waiting(nodes.size());
    std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      std::vector<std::string> names = captures_of(*nodes[i]);
      names.insert(names.end(), nodes[i]->input().begin(), nodes[i]->input().end());
      for (const std::string& name : names) {
        const NodeId producer =
            name.empty() ? kAbsent : graph_->edges[lookup(name, "node '" + nodes[i]->name() + "'")].producer;
        if (producer == kAbsent) continue;
        readers[producer].push_back(i);
        producers[i].push_back(producer);
        ++waiting[i];
      }
      if (waiting[i] == 0) ready.push(i);
    }
    std::vector<const onnx::NodeProto*> order;
    while (!ready.empty()) {
      const std::size_t next = ready.top();
      ready.pop();
      order.push_back(nodes[next]);
      for (const std::size_t reader : readers[next]) {
        if (--waiting[reader] == 0) ready.push(reader);
      }
    }
    if (order.size() == nodes.size()) return order;
    // Walking back among the nodes that still wait ends up on the cycle itself.
    std::size_t stuck = std::ranges::max_element(waiting) - waiting.begin();
    for (std::size_t step = 0; step < nodes.size(); ++step) {
      stuck = *std::ranges::find_if(producers[stuck], [&](std::size_t producer) { return waiting[producer] > 0; });
    }
    fail("the graph has a cycle through node '{}'", nodes[stuck]->name());
  }

  void import_call(const onnx::FunctionProto& function, const onnx::NodeProto& proto, Node& node) {
    require(std::ranges::count(scope_.calls, &function) == 0, "function {} calls itself, which ONNX forbids",
            function.name());
    const std::shared_ptr<onnx::GraphProto> instance = importing_.functions.instantiate(function, proto);
    importing_.names.assign(*instance, node.name + "/");
    Scope scope = scope_;
    scope.instance = instance;
    scope.calls.push_back(&function);
    for (const auto& opset : function.opset_import())
      scope.opsets[canonical_domain(opset.domain())] = known_version(opset);
    // A graph that is passed as an attribute now lies in the instance, and may still read the caller's values.
    node.bodies = {GraphImporter(importing_, *instance, std::move(scope)).import(captures_of(proto))};
    node.op = op::FunctionCall{op::traits_within(node)};
  }

  void import_op(const onnx::NodeProto& proto, Node& node) {
    const auto opset = scope_.opsets.find(node.domain);
    require(opset != scope_.opsets.end(), "the model does not import its domain '{}'", node.domain);
    const std::string qualified = node.domain.empty() ? node.op_type : node.domain + "::" + node.op_type;
    const Rule* rule = find_rule(qualified);
    const onnx::FunctionProto* function = rule == nullptr ? importing_.functions.find(proto) : nullptr;
    if (function != nullptr) return import_call(*function, proto, node);
    NodeReader reader(proto, opset->second, folder_, *graph_, node);
    try {
      if (rule == nullptr) unsupported("the reference has no operator {}", qualified);
      node.op = rule->import(reader);
      if (const auto attribute = reader.unconsumed())
        unsupported("the reference does not know attribute '{}' of {}", *attribute, qualified);
    } catch (const Unsupported& error) {
      node.op = op::Opaque{error.what()};
      return;
    }
    for (const auto& [input, value] : reader.synthetic_inputs()) {
      if (node.inputs.size() <= input) node.inputs.resize(input + 1, kAbsent);
      node.inputs[input] = add_edge(text("{}.input{}", node.name, input));
      set_constant(node.inputs[input], value);
      graph_->edges.back().synthetic = true;
    }
  }

  void add_node(const onnx::NodeProto& proto) {
    const auto id = static_cast<NodeId>(graph_->nodes.size());
    Node node{.name = proto.name(), .op_type = proto.op_type(), .domain = canonical_domain(proto.domain())};
    for (const std::string& name : proto.input()) node.inputs.push_back(name.empty() ? kAbsent : ids_.at(name));
    for (const std::string& name : proto.output()) node.outputs.push_back(name.empty() ? kAbsent : ids_.at(name));
    node.fingerprint = mix(0, node.domain + ":" + node.op_type);
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      if (!attribute.has_g() && node.op_type != "Constant")
        node.fingerprint = mix(node.fingerprint, attribute.SerializeAsString());
    }
    const std::vector<std::string> captures = captures_of(proto);
    if (importing_.functions.find(proto) == nullptr) {
      for (const onnx::AttributeProto& attribute : proto.attribute()) {
        if (attribute.has_g()) node.bodies.push_back(GraphImporter(importing_, attribute.g(), scope_).import(captures));
      }
    }
    import_op(proto, node);
    for (const std::string& name : captures) node.inputs.push_back(ids_.at(name));
    node.captures = captures.size();

    for (const ValueId input : node.inputs) {
      if (input == kAbsent) continue;
      std::vector<NodeId>& readers = graph_->edges[input].readers;
      if (readers.empty() || readers.back() != id) readers.push_back(id);
    }
    for (const ValueId output : node.outputs) {
      if (output == kAbsent) continue;
      graph_->edges[output].producer = id;
      if (const auto* constant = node.op.get_if<op::Constant>()) set_constant(output, constant->value);
      if (const auto* optional = node.op.get_if<op::MakeOptional>()) graph_->edges[output].type = optional->type;
    }
    graph_->nodes.push_back(std::move(node));
    origin_->nodes.push_back(&proto);
  }

  Importing& importing_;
  std::shared_ptr<const ModelFile> file_;
  const onnx::GraphProto& proto_;
  Scope scope_;
  std::string folder_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  std::shared_ptr<OnnxOrigin> origin_ = std::make_shared<OnnxOrigin>();
  std::unordered_map<std::string, ValueId> ids_;
};

/// An initializer of a type that the reference lacks has no value. As a Constant node it is opaque, and only what
/// depends on it goes unchecked.
void add_nodes_for_later_types(onnx::GraphProto& graph) {
  for (const onnx::TensorProto& initializer : graph.initializer()) {
    if (!is_later_type(initializer.data_type())) continue;
    onnx::NodeProto& node = append_node(graph, initializer.name(), "Constant", {}, {initializer.name()});
    *node.add_attribute() = onnx::MakeAttribute("value", initializer);
  }
}

}  // namespace

std::shared_ptr<const Graph> import_graph(const std::shared_ptr<ModelFile>& file, bool infer_types) {
  Importing importing{file, {}, Functions(*file->proto)};
  add_nodes_for_later_types(*file->proto->mutable_graph());
  importing.names.assign(*file->proto->mutable_graph());
  if (infer_types) infer_static_types(*file);
  auto graph = GraphImporter(importing, file->proto->graph(), {file->opsets}).import({});
  require(!graph->outputs.empty(), "the graph has no outputs");
  return graph;
}

}  // namespace nodediff::onnx_io
