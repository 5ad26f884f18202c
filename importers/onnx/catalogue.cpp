#include "importers/onnx/catalogue.h"

#include <onnx/defs/schema.h>

#include "engine/ir/ops/basic.h"
#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

/// The newest that the linked ONNX library has schemas for.
int schema_opset() { return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second; }

/// A node with only the attributes that its schema requires. Each holds 1, which most take as a size, axis or type.
onnx::NodeProto plain_node(const std::string& op_type) {
  onnx::NodeProto node;
  node.set_op_type(op_type.substr(op_type.find_last_of(':') + 1));
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(op_type, schema_opset());
  if (schema == nullptr) return node;
  for (const auto& [name, declared] : schema->attributes()) {
    if (!declared.required && name != "value_int") continue;
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_i(1);
    if (name == "direction") attribute.set_s("LEFT");
    attribute.add_ints(1);
    attribute.add_ints(1);
  }
  return node;
}

std::string op_name_of(const Rule& rule) {
  const onnx::NodeProto proto = plain_node(std::string(rule.op_type));
  const Graph graph;
  const Node node;
  NodeReader reader(proto, schema_opset(), "", graph, node);
  try {
    return std::string(rule.import(reader).name());
  } catch (const std::runtime_error&) {
    return "";
  }
}

}  // namespace

std::vector<CatalogueEntry> catalogue() {
  const std::vector<std::string> known = known_op_types();
  std::set<std::string> op_types(known.begin(), known.end());
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas()) {
    if (schema.domain().empty()) op_types.insert(schema.Name());
  }
  std::vector<CatalogueEntry> entries;
  for (const std::string& op_type : op_types) {
    const Rule* rule = find_rule(op_type);
    const std::string name = rule != nullptr ? op_name_of(*rule) : "";
    entries.push_back({op_type, rule != nullptr && name != op::Opaque::kName, name});
  }
  return entries;
}

}  // namespace nodediff::onnx_io
