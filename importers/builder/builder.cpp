#include "nodediff/builder.h"

#include <onnx/defs/attr_proto_util.h>
#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <set>

#include "engine/support/text.h"
#include "importers/builder/proto.h"
#include "importers/onnx/import.h"
#include "importers/onnx/proto_walk.h"
#include "importers/onnx/tensor_proto.h"

namespace nodediff {
namespace {

onnx::TensorProto as_proto(const Tensor& tensor) {
  onnx::TensorProto proto;
  onnx_io::tensor_to_proto(tensor.dense(), proto);
  return proto;
}

/// Numbers, strings and lists of them need no conversion.
const auto& as_proto(const auto& value) { return value; }

/// A valid model declares the types of its outputs.
void declare_outputs(onnx::ModelProto& model) {
  try {
    onnx::shape_inference::InferShapes(model);
  } catch (const std::exception& error) {
    fail("the graph is invalid: {}", error.what());
  }
}

}  // namespace

int onnx_io::ir_version_for(int opset) {
  return opset <= 18 ? 8 : opset <= 20 ? 9 : opset <= 22 ? 10 : opset == 23 ? 11 : opset == 24 ? 12 : 13;
}

onnx::NodeProto& onnx_io::append_operator(onnx::GraphProto& graph, const std::string& name, const Operator& op,
                                          const std::vector<std::string>& inputs,
                                          const std::vector<std::string>& outputs) {
  onnx::NodeProto& node = append_node(graph, name, op.type, inputs, outputs);
  node.set_domain(op.domain);
  for (const Attribute& attribute : op.attributes) {
    const auto named = [&](const auto& value) { return onnx::MakeAttribute(attribute.name, as_proto(value)); };
    *node.add_attribute() = std::visit(named, attribute.value);
  }
  return node;
}

std::string GraphBuilder::input(std::string name, DType dtype, const Shape& shape) {
  Type type{.kind = Type::Kind::Tensor, .dtype = dtype, .dimensions = std::vector<Dimension>()};
  for (const std::int64_t extent : shape) type.dimensions->push_back({extent, {}});
  return input(std::move(name), std::move(type));
}

std::string GraphBuilder::input(std::string name, Type type) {
  return inputs_.emplace_back(std::move(name), std::move(type)).first;
}

std::string GraphBuilder::constant(std::string name, Tensor value) {
  require(static_cast<bool>(value), "constant '{}' has no value", name);
  return constants_.emplace_back(std::move(name), std::move(value)).first;
}

std::string GraphBuilder::node(Operator op, std::vector<std::string> inputs, std::string name) {
  return node_with_outputs(1, std::move(op), std::move(inputs), std::move(name)).front();
}

std::vector<std::string> GraphBuilder::node_with_outputs(std::size_t count, Operator op,
                                                         std::vector<std::string> inputs, std::string name) {
  if (name.empty()) name = text("{}_{}", op.type, steps_.size());
  require(count > 0, "node '{}' needs an output", name);
  std::vector<std::string> outputs;
  for (std::size_t i = 0; i < count; ++i) outputs.push_back(count == 1 ? name : text("{}:{}", name, i));
  steps_.push_back({std::move(name), std::move(op), std::move(inputs), outputs});
  return outputs;
}

void GraphBuilder::output(std::string name) { outputs_.push_back(std::move(name)); }

std::string GraphBuilder::serialize() const {
  require(!steps_.empty(), "the graph has no nodes");
  onnx::ModelProto model;
  model.set_ir_version(onnx_io::ir_version_for(opset_));
  model.set_producer_name("nodediff");
  model.add_opset_import()->set_version(opset_);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("graph");

  for (const auto& [name, type] : inputs_) {
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(name);
    if (type.dtype != DType::Undefined) onnx_io::type_to_proto(type, *input.mutable_type());
  }
  for (const auto& [name, value] : constants_) (*graph.add_initializer() = as_proto(value)).set_name(name);
  std::set<std::string> domains{""};
  for (const Step& step : steps_) {
    onnx_io::append_operator(graph, step.name, step.op, step.inputs, step.outputs);
    if (domains.insert(step.op.domain).second) onnx_io::import_opset(model, step.op.domain, 1);
  }
  for (const std::string& name : outputs_.empty() ? steps_.back().outputs : outputs_)
    graph.add_output()->set_name(name);

  declare_outputs(model);
  std::string bytes;
  require(model.SerializeToString(&bytes), "the model is over 2 GB, which one ONNX file cannot hold");
  return bytes;
}

std::shared_ptr<const Graph> GraphBuilder::build() const { return import_model_bytes(serialize()); }

}  // namespace nodediff
