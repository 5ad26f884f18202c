#include "nodediff/builder.h"

#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <set>

#include "engine/support/text.h"
#include "importers/builder/proto.h"
#include "importers/onnx/import.h"
#include "importers/onnx/tensor_proto.h"

namespace nodediff {
namespace {

struct AttributeWriter {
  onnx::AttributeProto& proto;

  void operator()(std::int64_t value) const {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(value);
  }
  void operator()(float value) const {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(value);
  }
  void operator()(const std::string& value) const {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(value);
  }
  void operator()(const Tensor& value) const {
    proto.set_type(onnx::AttributeProto::TENSOR);
    onnx_io::tensor_to_proto(value.dense(), *proto.mutable_t());
  }
  void operator()(const std::vector<std::int64_t>& values) const {
    proto.set_type(onnx::AttributeProto::INTS);
    for (const std::int64_t value : values) proto.add_ints(value);
  }
  void operator()(const std::vector<float>& values) const {
    proto.set_type(onnx::AttributeProto::FLOATS);
    for (const float value : values) proto.add_floats(value);
  }
  void operator()(const std::vector<std::string>& values) const {
    proto.set_type(onnx::AttributeProto::STRINGS);
    for (const std::string& value : values) proto.add_strings(value);
  }
};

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

void onnx_io::operator_to_proto(const Operator& op, onnx::NodeProto& node) {
  node.set_op_type(op.type);
  node.set_domain(op.domain);
  for (const Attribute& attribute : op.attributes) {
    onnx::AttributeProto& proto = *node.add_attribute();
    proto.set_name(attribute.name);
    std::visit(AttributeWriter{proto}, attribute.value);
  }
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
  for (const auto& [name, value] : constants_) {
    onnx::TensorProto& initializer = *graph.add_initializer();
    onnx_io::tensor_to_proto(value.dense(), initializer);
    initializer.set_name(name);
  }
  std::set<std::string> domains{""};
  for (const Step& step : steps_) {
    onnx::NodeProto& node = *graph.add_node();
    node.set_name(step.name);
    onnx_io::operator_to_proto(step.op, node);
    for (const std::string& input : step.inputs) node.add_input(input);
    for (const std::string& output : step.outputs) node.add_output(output);
    if (domains.insert(step.op.domain).second) {
      onnx::OperatorSetIdProto& opset = *model.add_opset_import();
      opset.set_domain(step.op.domain);
      opset.set_version(1);
    }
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
