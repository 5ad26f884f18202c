#include "importers/onnx/import.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <filesystem>
#include <queue>

#include "engine/ir/ops/basic.h"
#include "engine/support/files.h"
#include "engine/support/text.h"
#include "importers/onnx/node_reader.h"
#include "importers/onnx/tensor_proto.h"

namespace nodediff {
namespace onnx_io {
namespace {

/// Gives unnamed nodes, and all but the first of a name, a name that no other node has.
void name_nodes(onnx::GraphProto& main) {
  std::vector<onnx::NodeProto*> nodes;
  std::vector<onnx::GraphProto*> graphs{&main};
  for (std::size_t next = 0; next < graphs.size(); ++next) {
    for (onnx::NodeProto& node : *graphs[next]->mutable_node()) {
      nodes.push_back(&node);
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) graphs.push_back(attribute.mutable_g());
      }
    }
  }
  std::unordered_set<std::string> taken{""};
  std::vector<std::size_t> nameless;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (!taken.insert(nodes[i]->name()).second) nameless.push_back(i);
  }
  for (const std::size_t i : nameless) {
    std::string name = text("{}_{}", nodes[i]->name().empty() ? nodes[i]->op_type() : nodes[i]->name(), i);
    while (!taken.insert(name).second) name += '_';
    nodes[i]->set_name(name);
  }
}

/// The outer names that a node's bodies read, each once.
std::vector<std::string> captures_of(const onnx::NodeProto& node) {
  std::vector<std::string> captures;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    const onnx::GraphProto& body = attribute.g();
    std::unordered_set<std::string> known(captures.begin(), captures.end());
    known.insert("");
    for (const auto& input : body.input()) known.insert(input.name());
    for (const auto& initializer : body.initializer()) known.insert(initializer.name());
    for (const auto& initializer : body.sparse_initializer()) known.insert(initializer.values().name());
    for (const auto& inner : body.node()) known.insert(inner.output().begin(), inner.output().end());
    const auto read = [&](const std::string& name) {
      if (known.insert(name).second) captures.push_back(name);
    };
    for (const auto& inner : body.node()) {
      std::ranges::for_each(inner.input(), read);
      std::ranges::for_each(captures_of(inner), read);
    }
    for (const auto& output : body.output()) read(output.name());
  }
  return captures;
}

class GraphImporter {
 public:
  GraphImporter(std::shared_ptr<const ModelFile> file, const onnx::GraphProto& proto)
      : file_(std::move(file)), proto_(proto) {
    if (!file_->path.empty()) folder_ = std::filesystem::absolute(file_->path).parent_path().string();
  }

  std::shared_ptr<const Graph> import(const std::vector<std::string>& captures) {
    graph_->name = proto_.name();
    origin_->file = file_;
    origin_->is_main = &proto_ == &file_->proto->graph();
    add_sources();
    const std::vector<const onnx::NodeProto*> nodes = define_outputs();
    // A name that this body defines itself hides the outer one, which another body may still read.
    for (const std::string& name : captures)
      graph_->inputs.push_back(ids_.contains(name) ? add_edge(name) : define(name));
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
        graph_->edges[found->second].type = type_from_proto(info.type());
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

  void import_op(const onnx::NodeProto& proto, Node& node) {
    const auto opset = file_->opsets.find(node.domain);
    require(opset != file_->opsets.end(), "the model does not import its domain '{}'", node.domain);
    const std::string qualified = node.domain.empty() ? node.op_type : node.domain + "::" + node.op_type;
    NodeReader reader(proto, opset->second, folder_);
    try {
      const Rule* rule = find_rule(qualified);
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
    Node node{
        .name = proto.name(), .op_type = proto.op_type(), .domain = proto.domain() == "ai.onnx" ? "" : proto.domain()};
    for (const std::string& name : proto.input()) node.inputs.push_back(name.empty() ? kAbsent : ids_.at(name));
    for (const std::string& name : proto.output()) node.outputs.push_back(name.empty() ? kAbsent : ids_.at(name));
    import_op(proto, node);

    const std::vector<std::string> captures = captures_of(proto);
    for (const std::string& name : captures) node.inputs.push_back(ids_.at(name));
    node.captures = captures.size();
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      if (attribute.has_g()) node.bodies.push_back(GraphImporter(file_, attribute.g()).import(captures));
    }

    for (const ValueId input : node.inputs) {
      if (input == kAbsent) continue;
      std::vector<NodeId>& readers = graph_->edges[input].readers;
      if (readers.empty() || readers.back() != id) readers.push_back(id);
    }
    for (const ValueId output : node.outputs) {
      if (output == kAbsent) continue;
      graph_->edges[output].producer = id;
      if (const auto* constant = node.op.get_if<op::Constant>()) set_constant(output, constant->value);
    }
    graph_->nodes.push_back(std::move(node));
    origin_->nodes.push_back(&proto);
  }

  std::shared_ptr<const ModelFile> file_;
  const onnx::GraphProto& proto_;
  std::string folder_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  std::shared_ptr<OnnxOrigin> origin_ = std::make_shared<OnnxOrigin>();
  std::unordered_map<std::string, ValueId> ids_;
};

std::shared_ptr<const Graph> import_file(const std::shared_ptr<ModelFile>& file, const ImportOptions& options) {
  name_nodes(*file->proto->mutable_graph());
  if (options.infer_types) infer_static_types(*file);
  auto graph = GraphImporter(file, file->proto->graph()).import({});
  require(!graph->outputs.empty(), "the graph has no outputs");
  return graph;
}

}  // namespace

const OnnxOrigin& origin_of(const Graph& graph) {
  const auto* origin = dynamic_cast<const OnnxOrigin*>(graph.origin.get());
  if (origin == nullptr) unsupported("the graph did not come from an ONNX model");
  return *origin;
}

}  // namespace onnx_io

std::shared_ptr<const Graph> import_model(const std::string& path, const ImportOptions& options) {
  try {
    return onnx_io::import_file(onnx_io::load_model_file(path), options);
  } catch (const std::runtime_error& error) {
    if (std::string_view(error.what()).starts_with(path + ": ")) throw;
    fail("{}: {}", path, error.what());
  }
}

std::shared_ptr<const Graph> import_model_bytes(std::string_view bytes, const ImportOptions& options) {
  return onnx_io::import_file(onnx_io::parse_model(bytes), options);
}

std::string file_of(const Graph& graph) {
  const auto* origin = dynamic_cast<const onnx_io::OnnxOrigin*>(graph.origin.get());
  return origin != nullptr && origin->is_main ? origin->file->path : "";
}

}  // namespace nodediff
