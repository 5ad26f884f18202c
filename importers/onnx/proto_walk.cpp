#include "importers/onnx/proto_walk.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>
#include <filesystem>

#include "engine/support/text.h"

namespace nodediff::onnx_io {

std::string canonical_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

int known_version(const onnx::OperatorSetIdProto& opset) {
  return static_cast<int>(std::min<std::int64_t>(opset.version(), INT_MAX));
}

std::string folder_of(const ModelFile& file) {
  return file.path.empty() ? "" : std::filesystem::absolute(file.path).parent_path().string();
}

void set_external(onnx::TensorProto& proto, const std::string& file, std::size_t offset, std::size_t length) {
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  const auto add = [&](const char* key, const std::string& value) {
    auto* entry = proto.add_external_data();
    entry->set_key(key);
    entry->set_value(value);
  };
  add("location", file);
  add("offset", std::to_string(offset));
  add("length", std::to_string(length));
}

onnx::NodeProto& append_node(onnx::GraphProto& graph, const std::string& name, const std::string& op_type,
                             const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
  onnx::NodeProto& node = *graph.add_node();
  node.set_name(name);
  node.set_op_type(op_type);
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  node.mutable_output()->Assign(outputs.begin(), outputs.end());
  return node;
}

void import_opset(onnx::ModelProto& model, const std::string& domain, int version) {
  onnx::OperatorSetIdProto& opset = *model.add_opset_import();
  opset.set_domain(domain);
  opset.set_version(version);
}

std::vector<onnx::NodeProto*> all_nodes(onnx::GraphProto& graph) {
  std::vector<onnx::NodeProto*> nodes;
  for (onnx::NodeProto& node : *graph.mutable_node()) nodes.push_back(&node);
  for (std::size_t next = 0; next < nodes.size(); ++next) {
    for (onnx::AttributeProto& attribute : *nodes[next]->mutable_attribute()) {
      if (!attribute.has_g()) continue;
      for (onnx::NodeProto& node : *attribute.mutable_g()->mutable_node()) nodes.push_back(&node);
    }
  }
  return nodes;
}

void NodeNames::assign(onnx::GraphProto& graph, const std::string& prefix) {
  const std::vector<onnx::NodeProto*> nodes = all_nodes(graph);
  std::vector<std::size_t> nameless;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i]->name().empty() || !taken_.insert(prefix + nodes[i]->name()).second) {
      nameless.push_back(i);
    } else if (!prefix.empty()) {
      nodes[i]->set_name(prefix + nodes[i]->name());
    }
  }
  for (const std::size_t i : nameless) {
    std::string name = text("{}{}_{}", prefix, nodes[i]->name().empty() ? nodes[i]->op_type() : nodes[i]->name(), i);
    while (!taken_.insert(name).second) name += '_';
    nodes[i]->set_name(name);
  }
}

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

}  // namespace nodediff::onnx_io
